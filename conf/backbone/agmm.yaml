_target_: viv.backbones.AGMM
