_target_: viv.generators.VIV
