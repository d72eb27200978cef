_target_: viv.backbones.DualIV
standardize: ${default:standardize}
max_rows: ${default:max_rows}
landmarks: ${default:landmarks}
bandwidth: ${default:bandwidth}
dual_inputs: ${default:dual_inputs}
ridge: ${default:ridge}
