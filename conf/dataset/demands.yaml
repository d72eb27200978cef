_target_: viv.data.Demands
rho: ${default:rho}
n: ${default:n}
