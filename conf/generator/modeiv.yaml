_target_: viv.generators.ModeIV
standardize: ${default:standardize}
