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
missing: ${default:missing}
errors: ${default:errors}
upload: ${default:upload}
