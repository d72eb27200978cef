# @package _global_
# Every generator on 50 real tables with a planted effect.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset: planted
      generator: glob(*)
      backbone: poly2sls
      seed: range(50)
