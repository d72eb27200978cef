_target_: viv.generators.WAS
standardize: ${default:standardize}
