# @package _global_
# The paper's Table 1, with three generators and the ensemble added.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset: demands
      generator: noneiv,uas,was,modeiv,autoiv,giv,viv,trueiv,naive,lewbel,structural
      backbone: poly2sls,nn2sls,kerneliv,dualiv,deepiv,onesiv,dfiv,deepgmm,agmm,ensemble
      seed: range(10)
