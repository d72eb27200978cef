_target_: viv.data.Demands
