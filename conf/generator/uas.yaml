_target_: viv.generators.UAS
standardize: ${default:standardize}
