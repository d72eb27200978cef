"""The log evidence for each strength of confounding: Eqs. 9 to 12.

Where the likelihood cannot tell two values of rho apart, the one that needs the simpler effect
wins. The priors were chosen on the simulated designs, with seeds from 100.
"""

import numpy as np
from scipy.special import logsumexp

from viv.data.sample import Array
from viv.estimators.structural.profile import Grid

# The prior sd of a coefficient that makes the effect vary, in sds of Y's residual, is equally
# likely to be any of these: from too small to detect, to larger than the noise.
SCALES = np.geomspace(0.01, 3, 10)
# Error in the summaries makes about this share of the slope's variation seem to follow T's spread.
LEAK = 0.08
# The prior probability that the effect does not follow T's spread at all. The likelihood
# can hardly tell rho from -rho, so the choice of sign rests on it; the size of rho must not.
EVEN_FOR_SIZE, EVEN_FOR_SIGN = 0.03, 0.5
# Each sign is a solution of its own if its evidence exceeds that at rho = 0 by this much.
SEPARATE_PEAKS = 2.0
# With a normal W, a free effect would fit rho and -rho exactly alike. Most of any difference
# between the two comes from error in the summaries, and this share of it is ignored.
MIRROR_DISCOUNT = 0.65
# Numerical: no prior here outweighs so large a gap in log-likelihood, so such points are skipped.
HOPELESS = 60.0

Blocks = tuple[slice, slice, slice]


def log_evidence(grid: Grid, blocks: Blocks, normal: bool) -> Array:
    """`blocks` locates along, across and curve in g. `normal` says that W has one component."""
    related, even = _under_each_prior(grid, blocks)
    size, sign = _mix(related, even, EVEN_FOR_SIZE), _mix(related, even, EVEN_FOR_SIGN)
    sides = grid.rho < 0, grid.rho > 0
    if min(size[side].max() for side in sides) > size[grid.rho == 0][0] + SEPARATE_PEAKS:
        for side in sides:
            size[side] += _weight_of_sign(grid, size, sign, side, normal)
    return size


def _under_each_prior(grid: Grid, blocks: Blocks) -> tuple[Array, Array]:
    """Eq. 10. Under `related` the slope varies along T's spread about as much as it does across
    it, and under `even` only as much as it leaks. The curve has a scale of its own."""
    along, across, curve = blocks
    slope, scales = slice(along.start, across.stop), SCALES[:, None]
    is_along = np.arange(slope.start, slope.stop) < along.stop
    alive = grid.loglik > grid.loglik.max() - HOPELESS

    def integrated(block: slice, prior_sds: Array) -> Array:
        return _marginal(grid.g[alive, block], grid.covariance[alive, block, block], prior_sds)

    bends = integrated(curve, scales.repeat(curve.stop - curve.start, 1))
    related, even = np.full((2, len(grid.rho)), -np.inf)
    for evidence, along_sds in ((related, scales), (even, (LEAK * scales).clip(SCALES[0]))):
        slopes = integrated(slope, np.where(is_along, along_sds, scales))
        evidence[alive] = grid.loglik[alive] + (bends + slopes)
    return related, even


def _marginal(estimate: Array, covariance: Array, prior_sds: Array) -> Array:
    """Eq. 9: Laplace's approximation relative to the maximum, summed over the rows of
    `prior_sds`."""
    total = covariance + (prior_sds[:, None, None, :] ** 2) * np.eye(estimate.shape[1])
    chi_square = (estimate * np.linalg.solve(total, estimate[..., None])[..., 0]).sum(axis=-1)
    occam = np.linalg.slogdet(total)[1] - np.linalg.slogdet(covariance)[1]
    return logsumexp(-0.5 * (chi_square + occam), axis=0)


def _mix(related: Array, even: Array, probability_of_even: float) -> Array:
    """Eq. 11."""
    return np.logaddexp(
        related + np.log(1 - probability_of_even), even + np.log(probability_of_even)
    )


def _weight_of_sign(grid: Grid, size: Array, sign: Array, side: Array, normal: bool) -> float:
    """Eq. 12: what gives one side the total mass that it has under the prior for the sign."""
    weight = logsumexp((sign + grid.log_widths)[side]) - logsumexp((size + grid.log_widths)[side])
    if normal:
        weight -= MIRROR_DISCOUNT * (grid.loglik[side].max() - grid.loglik.max())
    return float(weight)
