# @package _global_
# The same grid on Twins.
defaults:
  - table1
  - _self_

hydra:
  sweeper:
    params:
      dataset: twins
