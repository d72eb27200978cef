_target_: viv.backbones.Linear2SLS
standardize: ${default:standardize}
