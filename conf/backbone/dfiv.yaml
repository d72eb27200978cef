_target_: viv.backbones.DFIV
