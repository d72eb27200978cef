_target_: viv.backbones.KernelIV
standardize: ${default:standardize}
max_rows: ${default:max_rows}
landmarks: ${default:landmarks}
bandwidth: ${default:bandwidth}
tune_on: ${default:tune_on}
