_target_: viv.data.TwinsSynthetic
