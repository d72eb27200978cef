_target_: viv.data.Spread
