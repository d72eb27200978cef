_target_: viv.data.TwinsSynthetic
rho: ${default:rho}
