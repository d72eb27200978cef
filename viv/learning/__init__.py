"""What all methods share: the estimator base, networks, training and least squares."""
