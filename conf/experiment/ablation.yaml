# @package _global_
# VIV with one part changed at a time (conf/ablation/), beside no instrument and the real one.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      +ablation: glob(*)
      generator: viv,naive,trueiv
      seed: range(5)
