_target_: viv.backbones.DeepGMM
