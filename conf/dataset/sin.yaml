_target_: viv.data.Shapes
shape: sin
n: ${default:n}
