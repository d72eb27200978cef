_target_: viv.generators.Lewbel
