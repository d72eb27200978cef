_target_: viv.generators.UAS
