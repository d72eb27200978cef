"""Smooth functions of any shape in a few covariates, as features for ridge regression."""

from dataclasses import dataclass

import numpy as np

from viv.data.sample import Array

CENTRES = 200
# Directions of the centres' kernel matrix below this size would be lost to rounding.
SMALLEST = 1e-5
# The choices for a kernel exp(-rate * squared distance) on standardised covariates.
RATES, PENALTIES = (0.1, 0.4, 1.6, 6.4), np.logspace(-4, 2, 13)


@dataclass(frozen=True)
class Surface:
    """Nystrom features of a Gaussian kernel, scaled so that the right ridge penalty is 1."""

    columns: list[int]
    centres: Array
    rate: float
    mixing: Array

    @classmethod
    def fitting(cls, x: Array, columns: list[int], targets: Array) -> Surface:
        """The rate and the penalty are those of the least generalised cross-validation error."""
        points = x[np.random.default_rng(0).permutation(len(x))[:CENTRES]][:, columns]
        centres, found = np.unique(points, axis=0), []
        for rate in RATES:
            sizes, directions = np.linalg.eigh(_kernel(centres, centres, rate))
            mixing = directions[:, sizes > SMALLEST] / np.sqrt(sizes[sizes > SMALLEST])
            errors = _ridge_errors(cls(columns, centres, rate, mixing)(x).astype(float), targets)
            scaled = mixing / np.sqrt(PENALTIES[errors.argmin()])
            found.append((errors.min(), cls(columns, centres, rate, scaled)))
        return min(found, key=lambda pair: pair[0])[1]

    def __call__(self, x: Array) -> Array:
        """In single precision, which is several times faster and enough for features."""
        points, centres, mixing = (
            each.astype(np.float32) for each in (x[:, self.columns], self.centres, self.mixing)
        )
        return _kernel(points, centres, self.rate) @ mixing


def _kernel(points: Array, centres: Array, rate: float) -> Array:
    """Far tails are cut off, since arithmetic on denormal numbers is slow."""
    exponent = points @ (2 * rate * centres.T)
    exponent -= rate * np.square(points).sum(axis=1, keepdims=True)
    exponent -= rate * np.square(centres).sum(axis=1)
    return np.exp(exponent.clip(-40, 0, out=exponent), out=exponent)


def _ridge_errors(features: Array, targets: Array) -> Array:
    """For each penalty, the log of that error, as a mean over the targets."""
    sizes, directions = np.linalg.eigh(features.T @ features)
    products, inverse = directions.T @ (features.T @ targets), 1 / (sizes + PENALTIES[:, None])
    fitted = sizes * inverse
    left = np.square(targets).sum(axis=0) - ((2 - fitted) * inverse) @ products**2
    freedom = 1 - fitted.sum(axis=1) / len(targets)
    return np.log(left.clip(1e-12)).mean(axis=1) - 2 * np.log(freedom.clip(1e-12))
