_target_: viv.generators.ModeIV
