_target_: viv.backbones.KernelIV
