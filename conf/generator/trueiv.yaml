_target_: viv.generators.TrueIV
standardize: ${default:standardize}
