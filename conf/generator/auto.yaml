_target_: viv.generators.Auto
standardize: ${default:standardize}
accelerator: ${default:accelerator}
trainer: ${default:trainer}
