_target_: viv.evaluation.planted.Planted
