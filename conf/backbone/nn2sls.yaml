_target_: viv.backbones.NN2SLS
