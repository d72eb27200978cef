defaults:
  - override /generator@_global_.generator: auto

_target_: viv.pipeline.table.TableJob
path: ???
outcome: ???
treatment: ???
