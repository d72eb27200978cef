"""The structural model as a generator: the treatment with the confounder taken out."""

from dataclasses import dataclass

from viv.estimators.structural import StructuralEstimator, StructuralSettings
from viv.generators.adapter import Adapter
from viv.stats.linear import Interval


@dataclass(kw_only=True, eq=False)
class Structural(StructuralSettings, Adapter, tag="generator/structural"):
    """The paper's graph, with U as the outcome's actual residual:

        Y = g(T, X) + U,   U normal and independent of X,
        T = W + gamma U,   W independent of U given X,
        g = a(X) + b(X) T + f(T).

    gamma is identified when the spread of T varies with X (Lewbel 2012; Klein and Vella
    2010) or when W is not normal (Ebbes et al. 2005). The instrument is W less its mean given
    X (as in Hausman, Newey and Taylor 1987). Only the combination is new.

    components: the most that W's normal mixture may have; BIC picks the number.
    """

    estimator = StructuralEstimator
    assumes = StructuralEstimator.assumes

    @property
    def confounding_(self) -> float:
        """The correlation of T's residual with U."""
        return self.model_.confounding_

    @property
    def confounding_interval_(self) -> Interval:
        return self.model_.confounding_interval_
