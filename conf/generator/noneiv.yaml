_target_: viv.generators.NoneIV
standardize: ${default:standardize}
