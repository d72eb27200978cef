_target_: viv.data.Spread
n: ${default:n}
covariates: ${default:covariates}
