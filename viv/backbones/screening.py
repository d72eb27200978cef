"""Which covariates a backbone's hidden layers get to see, where rows are scarce.

A network that may bend in every covariate fits the noise of a small table, and its held-out rows
are too few to tell. So a covariate that shows no sign of a bend takes only the linear path.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from viv.data.sample import Array, Sample, zscore
from viv.learning.neural import Neural
from viv.stats.least_squares import least_squares, residualize, with_intercept
from viv.stats.sampling import Sampling
from viv.stats.selection import Projection, Term, Terms, choose

# With this many rows for each covariate, networks do well enough with all of them.
PLENTY = 1_000
MAX_ROWS = 20_000
# Where over half of the covariates bend, and more than this many, the others probably do too.
MANY = 5
# Terms in the instruments' index take up a bend in T: its square, its cube and two waves.
INDEX_TERMS = 4


@dataclass(frozen=True)
class Bends:
    """The columns that hidden layers see of (T, X) and of X in g, and of (Z, X) in a first stage
    or a critic. T and Z are always among them. None stands for all."""

    tx: list[int] | None = None
    x: list[int] | None = None
    zx: list[int] | None = None

    @classmethod
    def of(cls, sample: Sample, settings: Neural) -> Self:
        count = sample.x.shape[1]
        if not settings.skip or len(sample) >= PLENTY * count:
            return cls()
        in_outcome, in_treatment = _bent(sample[sample.subset(MAX_ROWS, settings.seed)])

        def columns(ahead: int, bent: set[int]) -> list[int] | None:
            most = len(bent) > max(count / 2, MANY)
            return None if most else [*range(ahead), *(ahead + each for each in sorted(bent))]

        return cls(
            tx=columns(1, in_outcome),
            x=columns(0, in_outcome),
            zx=columns(sample.z.shape[1], in_outcome | in_treatment),
        )


def _bent(sample: Sample) -> tuple[set[int], set[int]]:
    """The covariates in which g bends, and those in which E[T | Z, X] does.

    If g is linear, no function of (Z, X) predicts the residual of 2SLS, however strong the
    confounding. The candidates are terms in X, and the instruments' index times those in one
    covariate. A bend that none of them follows, such as a product of three, still makes the
    residual's size vary with its covariates.
    """
    y, t, x = zscore(sample.y[:, None]), zscore(sample.t[:, None]), zscore(sample.x)
    z = residualize(zscore(sample.z), x)
    index = zscore(z @ least_squares(z, t))
    exogenous = np.hstack([index, x])
    slopes = least_squares(with_intercept(np.hstack([t - residualize(t, exogenous), x])), y)
    residual = y - with_intercept(np.hstack([t, x])) @ slopes

    terms = Terms.of(x, relevance(Sample(y[:, 0], t[:, 0], x, z))).with_lines(x.shape[1])
    values = terms(x)
    alone = [number for number, term in enumerate(terms.terms) if len(term) == 1]
    in_index = Terms.of(index)(index)[:, :INDEX_TERMS]
    candidates = np.hstack([values, index * values[:, alone], in_index])
    factors: list[Term] = [*terms.terms, *terms.only(alone).terms, *[()] * in_index.shape[1]]

    def covariates(numbers: list[int]) -> set[int]:
        return {column for number in numbers for column, _ in factors[number]}

    size = np.abs(residualize(residual, exogenous))
    in_outcome = chosen(candidates, residual, exogenous) + chosen(values, size, x[:, :0])
    return covariates(in_outcome), covariates(chosen(candidates, t, exogenous))


def chosen(candidates: Array, targets: Array, given: Array, noise: float = 0) -> list[int]:
    """Forward selection on independent rows of equal weight."""
    return choose(candidates, targets, Projection(given, Sampling(len(given))), noise)


def relevance(sample: Sample) -> Array:
    """For each covariate, the larger of its slopes in T and in Y."""
    slopes = least_squares(with_intercept(sample.x), np.column_stack([sample.t, sample.y]))
    return np.abs(slopes[1:]).max(axis=1)
