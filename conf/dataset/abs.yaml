_target_: viv.data.Shapes
shape: abs
n: ${default:n}
