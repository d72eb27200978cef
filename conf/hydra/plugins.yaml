# Apart from config.yaml, whose own overrides no experiment could change.
defaults:
  - override /hydra/sweeper: cells
  - override /hydra/job_logging: none
  - override /hydra/hydra_logging: none
