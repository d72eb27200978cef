_target_: viv.data.Shapes
shape: step
n: ${default:n}
