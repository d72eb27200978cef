_target_: viv.generators.GIV
standardize: ${default:standardize}
groups: ${default:groups}
rounds: ${default:rounds}
iterations: ${default:iterations}
shared: ${default:shared}
indicators: ${default:indicators}
max_rows: ${default:max_rows}
