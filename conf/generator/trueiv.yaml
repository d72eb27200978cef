_target_: viv.generators.TrueIV
