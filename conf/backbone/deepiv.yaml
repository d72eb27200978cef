_target_: viv.backbones.DeepIV
