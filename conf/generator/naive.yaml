_target_: viv.generators.Naive
standardize: ${default:standardize}
