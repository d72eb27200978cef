_target_: viv.data.Twins
