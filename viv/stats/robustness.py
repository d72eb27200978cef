"""How strong a hidden confounder must be to overturn OLS (Cinelli and Hazlett 2020).

A confounder's strength is two partial R²: the share of T's variance given X that it explains,
and the share of Y's given T and X. No form of confounding or of the treatment is assumed.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import stdtrit

from viv.data.sample import Array
from viv.stats.covariance import Classical
from viv.stats.linear import LinearModel
from viv.storage import Storable

Strength = tuple[float, float]
MULTIPLES = (1, 2, 3)
# A partial R² that is only rounding.
NO_STRENGTH = 1e-12
COLUMNS = ["covariate", "multiple", "effect_low", "effect_high", "low", "high"]


@dataclass(frozen=True)
class Robustness(Storable, tag="robustness"):
    """effect, error, freedom: of OLS, with the user's weights, fixed effects and clusters.
    scale: the length of OLS's residual over that of T's.
    classical: whether the error is the classical one.
    known: the strength of each covariate, given the others.
    """

    effect: float
    error: float
    freedom: int
    scale: float
    classical: bool
    known: dict[str, Strength]

    @classmethod
    def of(cls, model: LinearModel, unit: float, known: dict[str, Strength]) -> Self:
        ols = model.ols
        scale = float(np.linalg.norm(ols.residual) / np.linalg.norm(model.t.left))
        classical = isinstance(model.sampling.covariance, Classical)
        return cls(ols.effect * unit, ols.error * unit, ols.freedom, scale * unit, classical, known)

    @property
    def value(self) -> float:
        """The robustness value: the equal shares of T and Y whose bias is the whole effect."""
        square = (self.effect / self.scale) ** 2
        return float((np.sqrt(square**2 + 4 * square) - square) / 2)

    @property
    def includes_zero(self) -> bool:
        """Whether OLS's own 95% interval does."""
        return bool(abs(self.effect) <= stdtrit(self.freedom, 0.975) * self.error)

    @property
    def strongest(self) -> str | None:
        """The covariate of which the smallest multiple would erase the effect, if any would."""
        confounders = [name for name, strength in self.known.items() if min(strength) > NO_STRENGTH]
        return min(confounders, key=self.multiple_to_erase, default=None)

    def bias(self, of_t: Array | float, of_y: Array | float) -> Array:
        """The largest bias from a confounder that explains these shares."""
        with np.errstate(divide="ignore"):
            return self.scale * np.sqrt(np.divide(of_y * of_t, 1 - of_t))

    def bounds(self) -> pd.DataFrame:
        rows = []
        for name, strength in self.known.items():
            for multiple in MULTIPLES:
                shares = times_as_strong(strength, multiple)
                bias = float(self.bias(*shares))
                reach = bias + self._margin(*shares)
                ends = self.effect + np.array([-bias, bias, -reach, reach])
                rows.append((name, multiple, *ends))
        return pd.DataFrame(rows, columns=COLUMNS)

    def multiple_to_erase(self, name: str) -> float:
        """How many times as strong as this covariate a confounder must be to bias OLS by the
        whole effect."""
        strength = self.known[name]

        def excess(multiple: float) -> float:
            bias = self.bias(*times_as_strong(strength, multiple))
            return float(np.arctan2(bias, abs(self.effect)) - np.pi / 4)

        # At the upper end, the confounder would explain all of T.
        return float(brentq(excess, 0, 1 / strength[0])) if self.effect else 0.0

    def _margin(self, of_t: float, of_y: float) -> float:
        """Adding the confounder would change the classical error by a known factor. Robust and
        clustered errors need not fall with it, so they only rise."""
        if of_t >= 1:
            return np.inf
        factor = np.sqrt((1 - of_y) / (1 - of_t))
        if self.classical:
            factor *= np.sqrt(self.freedom / (self.freedom - 1))
        else:
            factor = max(factor, 1)
        return float(stdtrit(self.freedom, 0.975) * self.error * factor)


def times_as_strong(strength: Strength, multiple: float) -> Strength:
    """The most that a confounder can explain, if it is unrelated to the covariates and `multiple`
    times as strong as one of them. Both shares are 1 where that would leave nothing of T."""
    of_t, of_y = strength
    if multiple * of_t >= 1 - of_t:
        return 1.0, 1.0
    # Given T, the confounder and the covariate are related, since both cause it.
    induced = multiple * of_t**2 / ((1 - multiple * of_t) * (1 - of_t))
    gain = (np.sqrt(multiple) + np.sqrt(induced)) ** 2 / (1 - induced)
    return multiple * of_t / (1 - of_t), min(float(gain * of_y / (1 - of_y)), 1.0)


def strengths(model: LinearModel, spans: dict[str, slice]) -> dict[str, Strength]:
    """For each span of X's columns, from what leaving it out adds to each sum of squares."""
    t_squares, y_squares = np.square(model.t.left).sum(), np.square(model.ols.residual).sum()
    root = np.linalg.inv(model.control_factor)[model.intercepts :]
    on_t = model.t.on_controls[model.intercepts :, 0]
    on_y = model.ols.control_slopes[model.intercepts :]

    def share(slopes: Array, inverse_gram: Array, squares: float) -> float:
        added = slopes @ np.linalg.solve(inverse_gram, slopes)
        return float(added / (added + squares))

    found = {}
    for name, span in spans.items():
        inverse_gram = root[span] @ root[span].T
        beside_t = inverse_gram + np.outer(on_t[span], on_t[span]) / t_squares
        found[name] = (
            share(on_t[span], inverse_gram, t_squares),
            share(on_y[span], beside_t, y_squares),
        )
    return found


def strength_by_omission(model: LinearModel, without: LinearModel) -> Strength:
    """The strength of whatever `without` lacks."""
    of_t = np.square(model.t.left).sum() / np.square(without.t.left).sum()
    of_y = np.square(model.ols.residual).sum() / np.square(without.ols.residual).sum()
    return max(1 - float(of_t), 0.0), max(1 - float(of_y), 0.0)
