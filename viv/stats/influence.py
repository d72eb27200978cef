"""Whether 2SLS rests on a handful of rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from viv.data.sample import Array, Sample
from viv.stats.covariance import squares
from viv.stats.linear import Equation, LinearModel

# A handful is at most this many rows, and this share of them.
HANDFUL, MAX_SHARE = 10, 0.03
# A row is looked at if it holds this share of one of several sums, or has this leverage
# among the controls.
SUSPECT_SHARE, SUSPECT_LEVERAGE = 0.05, 0.09
# The standard errors of the other rows' estimate by which a handful must move it. Trimming the
# tails of normal or lognormal noise moves it by less.
MAX_SHIFT = 3.5
# The handful is the first stage if the rest keep under this share of its t statistic.
MIN_STRENGTH_LEFT = 0.2


@dataclass(frozen=True)
class Handful:
    """Positions of rows, and 2SLS without them."""

    rows: Array
    without: Equation


def decisive_rows(model: LinearModel) -> Handful | None:
    """Suspect rows without which the answer is another one, if there are such."""
    most = min(HANDFUL, round(MAX_SHARE * model.sampling.rows))
    for sizes, limit in _measures(model):
        suspects = np.flatnonzero(sizes > limit)
        if len(suspects) and (
            found := _decisive(model, suspects[np.argsort(-sizes[suspects])][:most])
        ):
            return found
    return None


def _measures(model: LinearModel) -> Iterator[tuple[Array, float]]:
    """Each row's size by one measure after another, and the size that makes a row suspect."""
    weights, t = model.two_stage.influence[:, 0], model.t.left[:, 0]
    for first, second in (
        (model.ols.residual, model.ols.residual),  # Y's noise
        (t, t),
        (weights, weights),  # the instruments
        (weights, t),  # the first stage
        (scores := weights * model.two_stage.residual, scores),  # the estimate's variance
    ):
        sizes = abs(first * second)
        yield sizes, SUSPECT_SHARE * sizes.sum()
    own = squares(model.control_basis.T)
    yield own, max(SUSPECT_LEVERAGE, 5 * own.mean())


def _decisive(model: LinearModel, rows: Array) -> Handful | None:
    """The instruments' weights and the fixed effects stay as the whole table gave them."""
    whole, kept = model.two_stage, np.delete(np.arange(model.sampling.rows), rows)
    index = whole.influence / np.abs(whole.influence).max()
    sample = Sample(model.y.left[:, 0], model.t.left[:, 0], model.controls, index)
    rest = LinearModel(sample[kept], replace(model.sampling, weights=None, groups=())[kept])
    if not rest.kept_z.any():
        return Handful(rows, replace(whole, errors=np.array([np.inf])))
    without = rest.two_stage
    moved = abs(without.effect - whole.effect) > MAX_SHIFT * without.error
    powerless = abs(rest.first_stage.effect) < 2 * rest.first_stage.error
    share = rest.first_stage.effect * index[kept, 0] @ index[kept, 0] / (index[:, 0] @ sample.t)
    return Handful(rows, without) if moved or (powerless and share < MIN_STRENGTH_LEFT) else None
