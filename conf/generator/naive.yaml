_target_: viv.generators.Naive
