# @package _global_
# The other six, which take minutes for each generator and seed.
defaults:
  - authors_closed_form
  - _self_

hydra:
  sweeper:
    params:
      backbone: nn2sls,deepiv,onesiv,dfiv,deepgmm,agmm
      seed: range(2)
