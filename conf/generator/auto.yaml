_target_: viv.generators.Auto
