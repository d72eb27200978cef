_target_: viv.backbones.Poly2SLS
