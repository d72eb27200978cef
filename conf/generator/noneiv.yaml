_target_: viv.generators.NoneIV
