_target_: viv.backbones.DualIV
