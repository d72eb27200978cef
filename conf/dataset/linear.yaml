_target_: viv.data.Shapes
shape: linear
n: ${default:n}
