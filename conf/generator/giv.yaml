_target_: viv.generators.GIV
