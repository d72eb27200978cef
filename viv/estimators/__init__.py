"""Effect estimators: each turns a `Problem` into an `Estimate`, under an assumption of its own."""
