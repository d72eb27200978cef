_target_: viv.data.Shapes
shape: abs
