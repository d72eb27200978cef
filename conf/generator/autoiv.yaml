_target_: viv.generators.AutoIV
