_target_: viv.backbones.OneSIV
