_target_: viv.data.Twins
rho: ${default:rho}
url: ${default:url}
