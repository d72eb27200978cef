_target_: viv.generators.Structural
