defaults:
  - override /generator: auto

_target_: viv.pipeline.table.TableJob
path: ???
outcome: ???
treatment: ???
