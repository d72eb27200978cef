defaults:
  - override /generator@_global_.generator: auto

_target_: viv.pipeline.table.TableJob
path: ???
outcome: ???
treatment: ???
covariates: ${default:covariates}
instruments: ${default:instruments}
absorb: ${default:absorb}
weights: ${default:weights}
cluster: ${default:cluster}
categorical: ${default:categorical}
decimal: ${default:decimal}
encoding: ${default:encoding}
sheet: ${default:sheet}
errors: ${default:errors}
upload: ${default:upload}
