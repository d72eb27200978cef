_target_: viv.backbones.Linear2SLS
