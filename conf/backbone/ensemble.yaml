_target_: viv.backbones.Ensemble
standardize: ${default:standardize}
accelerator: ${default:accelerator}
trainer: ${default:trainer}
steps: ${default:steps}
