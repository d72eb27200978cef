_target_: viv.generators.WAS
