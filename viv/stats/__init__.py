"""Least squares, fixed effects, covariances and tests, on NumPy and SciPy alone."""
