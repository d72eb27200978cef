# @package _global_
# Both tables with the authors' settings: the backbones that train no network.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      preset: authors
      dataset: demands,twins
      generator: noneiv,uas,was,modeiv,autoiv,giv,viv,trueiv
      backbone: poly2sls,kerneliv,dualiv
      seed: range(10)
