"""Ensemble: several estimators of g, weighted by how well each meets the IV condition."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from viv.backbones.base import Backbone
from viv.backbones.control import NetworkControl, SparseControl, expected_treatment
from viv.backbones.dfiv import DFIV
from viv.backbones.kerneliv import KernelIV
from viv.backbones.poly2sls import Poly2SLS
from viv.data.sample import Array, Sample
from viv.learning.neural import Training
from viv.learning.training import MAX_HELD_OUT
from viv.settings import Count
from viv.stats.least_squares import ROUNDING, orthonormal, with_intercept
from viv.stats.linear import LinearModel

# With fewer rows, none is held out and the prior weights stand.
HELD_OUT, MIN_ROWS = 0.15, 200
# The misfit, on a chi-square's scale, that divides a weight by e. It is more than the 2 of a
# likelihood, since members that the rows cannot tell apart do best when averaged.
TEMPERATURE = 4
# The sparse member's prior weight beside the others' 1, and where it finds a straight line.
SPARSE_PRIOR, STRAIGHT_PRIOR = 2, 8
# Selection is unstable, so that member is the mean of fits that each lack one part of the rows.
BAGS = 4
# The rule of thumb for a first stage with which the linear correction does more good than harm.
STRONG = 10
NETWORKS = DFIV, NetworkControl


@dataclass(kw_only=True, eq=False)
class Ensemble(Training, Backbone, tag="backbone/ensemble"):
    """DFIV, KernelIV, Poly2SLS and two control functions, one sparse and one a network.

    A member's misfit is the part of its held-out residual that (Z, X) predict. The true g has
    none, however strong the confounding, so a control function whose own assumption fails loses
    its weight. A last linear IV fit to the residual undoes the members' shrinkage of the
    effect. The covariates' own slopes are then shrunk as far as chance explains them.

    steps: those of the networks, in place of their own.

    After `fit`, `members_` and `weights_` hold the fitted members and their weights.
    """

    stored = "members_ weights_ correction_"

    steps: Count | None = None

    @classmethod
    def wrote(cls, checkpoint: str) -> bool:
        return any(each.wrote(checkpoint) for each in NETWORKS)

    def _fit(self, sample: Sample) -> None:
        sample = sample[np.random.default_rng(self.seed).permutation(len(sample))]
        cut = min(int(HELD_OUT * len(sample)), MAX_HELD_OUT) if len(sample) >= MIN_ROWS else 0
        fits = [[self._fitted(self._network(cls), sample[cut:])] for cls in NETWORKS]
        fits += self._quick_fits(sample[cut:])
        straight = all(getattr(each, "is_straight", False) for each in fits[-1])
        weights = np.r_[np.ones(len(fits) - 1), STRAIGHT_PRIOR if straight else SPARSE_PRIOR]
        if cut:
            misfit = _misfit(fits, sample[:cut], *expected_treatment(sample, slice(cut)))
            weights *= np.exp((misfit.min() - misfit) / TEMPERATURE)
            *refitted, bags = self._quick_fits(sample)  # now to the held-out rows too
            fits = [*fits[:2], *refitted, fits[-1] + bags]
        sizes = list(map(len, fits))
        self.members_ = [member for each in fits for member in each]
        self.weights_ = np.repeat(weights / weights.sum() / sizes, sizes)
        rest = sample.y - self._blend(sample.tx)
        self.correction_ = _linear_fit(replace(sample, y=rest))
        noise = np.var(rest - with_intercept(sample.tx) @ self.correction_)
        level = self._predict(np.column_stack([np.full(len(sample), sample.t.mean()), sample.x]))
        chance = _chance_slopes(sample.x, level, noise)
        self.correction_ -= np.r_[-sample.x.mean(axis=0) @ chance, 0, chance]

    def _predict(self, tx: Array) -> Array:
        return self._blend(tx) + with_intercept(tx) @ self.correction_

    def _blend(self, tx: Array) -> Array:
        return self.weights_ @ [each.predict(tx[:, 0], x=tx[:, 1:]) for each in self.members_]

    def _quick_fits(self, sample: Sample) -> list[list[Backbone]]:
        """The members without a network. The last is the mean of several fits."""
        parts = np.arange(len(sample)) % BAGS
        bags = [sample[parts != k] for k in range(BAGS)] if len(sample) >= MIN_ROWS else [sample]
        fits = [[self._fitted(cls(seed=self.seed), sample)] for cls in (KernelIV, Poly2SLS)]
        return [*fits, [self._fitted(SparseControl(seed=self.seed), each) for each in bags]]

    def _network(self, cls: Any) -> Backbone:
        """It needs no rows of its own held out. A checkpoint goes to the member that wrote it."""
        trainer, path = dict(self.trainer), self.trainer.get("ckpt_path")
        if path and self.wrote(path) and not cls.wrote(path):
            del trainer["ckpt_path"]
        settings = {"seed": self.seed, "accelerator": self.accelerator, "trainer": trainer}
        return cls(**settings, holdout=0, steps=self.steps or cls.steps)

    def _fitted(self, member: Backbone, sample: Sample) -> Backbone:
        self.curves_ |= member.fit(sample.y, sample.t, z=sample.z, x=sample.x).curves_
        return member


def _misfit(
    members: list[list[Backbone]], held_out: Sample, expected: Array, spread: float
) -> Array:
    """The squared projection of each residual on test functions of (Z, X), in units of the noise.

    Those are what each member expects of Y given (Z, X), so they point where the members differ.
    Each row's product with itself is left out: it would favour the confounded regression.
    """
    y, x = held_out.y, held_out.x

    def predictions(t: Array) -> Array:
        return np.column_stack(
            [np.mean([fit.predict(t, x=x) for fit in each], 0) for each in members]
        )

    residuals = y[:, None] - predictions(held_out.t)
    expectations = predictions(expected - spread) + predictions(expected + spread)
    basis = with_intercept(orthonormal(np.column_stack([expected, expectations]))) / len(y) ** 0.5
    own = np.square(basis).sum(axis=1) @ residuals**2
    return (np.square(basis.T @ residuals).sum(axis=0) - own) / (
        residuals.var(axis=0).min() + 1e-12
    )


def _linear_fit(sample: Sample) -> Array:
    """2SLS on a constant, T and X, or zeros if the instruments are weak."""
    model = LinearModel(sample)
    if model.kept_z.any():
        noise = np.mean(model.first_stage.residual**2)
        if (
            np.square(model.t.left).sum() - len(sample) * noise
            > STRONG * model.kept_z.sum() * noise
        ):
            equation = model.two_stage
            slopes = model.x_slopes(equation.control_slopes)
            return np.r_[equation.control_slopes[0], equation.effect, slopes]
    return np.zeros(2 + sample.x.shape[1])


def _chance_slopes(x: Array, level: Array, noise: float) -> Array:
    """The part of the level's slopes in X that the garrote (Breiman 1995) takes away: a share
    1 / t^2 of each. It works on the uncorrelated columns that are nearest to X's own."""
    x = x - x.mean(axis=0)
    sizes, directions = np.linalg.eigh(x.T @ x)
    kept = sizes > ROUNDING * len(x)
    whitening = directions[:, kept] / np.sqrt(sizes[kept]) @ directions[:, kept].T
    slopes = level @ x @ whitening
    return whitening @ (slopes * noise / np.maximum(slopes**2, noise + 1e-300))
