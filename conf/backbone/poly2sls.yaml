_target_: viv.backbones.Poly2SLS
standardize: ${default:standardize}
max_rows: ${default:max_rows}
degrees: ${default:degrees}
plug_in: ${default:plug_in}
