"""IV with the covariates' part learned, and not taken to be linear (Chernozhukov et al. 2018).

The estimate is biased by the product of what is left unlearned in the instrument and in the
outcome. With a jump or a sharp bend that is several standard errors at any number of rows, so
the interval allows for it.
"""

from typing import Any

import numpy as np
from scipy.optimize import nnls

from viv.data.sample import Array, Sample, zscore
from viv.estimators.adjustment import (
    MAX_ROWS,
    Bends,
    bends_learned,
    shift_by_bends,
    with_one_instrument,
)
from viv.estimators.base import Check, EffectEstimator
from viv.estimators.jackknife import jackknife_figures, jackknife_is_better
from viv.estimators.learners import Learners
from viv.estimators.two_stage import two_stage_figures
from viv.stats.instruments import InstrumentTests
from viv.stats.least_squares import least_squares, with_intercept
from viv.stats.linear import EVERYTHING, Interval, LinearModel
from viv.stats.sampling import Sampling
from viv.stats.selection import UNITS_PER_TERM, Projection, choose
from viv.tables.problem import Problem

FOLDS = 5
# Limits on the cost: the rows that a model learns from, and the instruments learned one by one.
MAX_TRAINING_ROWS, MAX_LEARNED_INSTRUMENTS = 50_000, 5
# The knots of the last correction, and the units that each one needs.
KNOTS, UNITS_PER_KNOT = 12, 30
# Below this many units, selection misses even a clear square, whose few large values carry it.
FEW_UNITS = 500
# The bias that is left is taken to be at most this many times what the last steps removed.
REMAINDER = 2.5
# An instrument of which the covariates leave less than this share is a function of them.
MIN_LEFT = 0.01


class Flexible(EffectEstimator):
    """The outcome and the instruments are predicted from X by models that never saw the row's
    fold. The inference is that of the linear estimators, with those predictions as controls.

    instruments_: the instruments less what the covariates predict of them.
    unlearned_: how far, and which way, full knowledge of the covariates' part might still move
        the effect, in the problem's scaled units.
    """

    method = "flexible"
    assumes = "Given the covariates, the instruments affect the outcome only through the treatment."

    def __init__(self, seed: int = 0) -> None:
        self.seed = seed

    def _estimate(self, problem: Problem) -> dict[str, Any]:
        sampling = problem.sampling
        final, crude = self._adjusted(problem)
        model = LinearModel(final, sampling)
        share = np.square(model.z.left).sum() / np.square(problem.linear.z.left).sum()
        if share < MIN_LEFT:
            return {"effect": np.nan, "interval": EVERYTHING, "checks": [_no_own_variation(share)]}

        effect = model.two_stage.effect
        last_steps = abs(effect - LinearModel(crude, sampling).two_stage.effect)
        direction = np.sign(effect - problem.linear.two_stage.effect)
        self.unlearned_ = float(direction * REMAINDER * last_steps)
        net = Projection(final.x, sampling).unweighted
        self.instruments_ = net(final.z)
        left = Sample(net(final.y), net(final.t), problem.sample.x, net(final.z[:, model.kept_z]))
        learned = bends_learned(shift_by_bends(left, model))

        tests = InstrumentTests(model)
        figures = (jackknife_figures if jackknife_is_better(tests) else two_stage_figures)(tests)
        return figures | {
            "interval": self._widened(figures["interval"]),
            "robust_set": [self._widened(each) for each in figures["robust_set"]],
            "checks": [*figures["checks"], learned],
        }

    def _widened(self, interval: Interval) -> Interval:
        return interval[0] + min(self.unlearned_, 0), interval[1] + max(self.unlearned_, 0)

    def _adjusted(self, problem: Problem) -> tuple[Sample, Sample]:
        """The sample with the learned controls, and with crude ones: those of models that had a
        quarter of the rows, without the last correction."""
        sample, sampling = problem.sample, problem.sampling
        terms = with_intercept(zscore(np.hstack([sample.x, _chosen_bends(problem)(sample.x)])))
        columns = np.column_stack([sample.y, sample.t, sample.z])
        fitted, left = _regressed(columns, terms, sampling)

        # The models learn Y less a first estimate of T's part, and so T needs none of its own.
        index = np.r_[0, 0, problem.linear.first_stage.slopes]
        on_y, on_t = sampling.mean(left[:, :2] * (left @ index)[:, None])
        first = on_y / (on_t or 1)
        outcome = np.r_[1, -first, np.zeros(sample.z.shape[1])]
        few = sample.z.shape[1] <= MAX_LEARNED_INSTRUMENTS
        mixing = np.column_stack([outcome, np.eye(len(index))[:, 2:] if few else index])
        targets = (fitted + left) @ mixing / ((left @ mixing).std(axis=0) + 1e-9)

        learners = Learners(sample.x, terms, targets, sampling, self.seed)
        full, quarter = (
            _blended(each, targets, sampling) for each in self._crossed(learners, sampling)
        )
        y, z = sample.y - first * fitted[:, 1], sample.z if few else left[:, 2:]
        correction = _hinges(full, min(KNOTS, sampling.unit_count // UNITS_PER_KNOT))
        return Sample(y, left[:, 1], np.hstack([full, correction]), z), Sample(
            y, left[:, 1], quarter, z
        )

    def _crossed(self, learners: Learners, sampling: Sampling) -> tuple[Array, Array]:
        """Each fold's predictions from the other four, and the same with those four's own
        predicted from the first alone."""
        rng = np.random.default_rng(self.seed)
        rows = rng.permutation(sampling.rows)
        folds = rng.permutation(sampling.unit_count)[sampling.units[rows]] % FOLDS
        tests = [rows[folds == fold] for fold in np.unique(folds)]
        found = [
            learners.predictions(rows[folds != fold][:MAX_TRAINING_ROWS], test)
            for fold, test in zip(np.unique(folds), tests, strict=True)
        ]
        few = tests[0][: MAX_TRAINING_ROWS // (FOLDS - 1)]
        crude = [found[0], learners.predictions(few, np.concatenate(tests[1:]))]
        places = np.argsort(np.concatenate(tests))
        return np.concatenate(found)[places], np.concatenate(crude)[places]


def _regressed(columns: Array, terms: Array, sampling: Sampling) -> tuple[Array, Array]:
    """The terms' part of the columns, and what they and the fixed effects leave."""
    net, design = sampling.within(columns), sampling.within(terms)
    slopes = least_squares(sampling.weighted(design), sampling.weighted(net))
    return terms @ slopes, net - design @ slopes


def _blended(predictions: Array, targets: Array, sampling: Sampling) -> Array:
    """With the weights that predict best. They may exceed 1, which undoes the trees' shrinkage."""
    net, blends = Projection(targets[:, :0], sampling), []
    for models, target in zip(predictions.swapaxes(0, 1), targets.T, strict=True):
        blends.append(models @ nnls(net(models), net(target))[0])
    return np.column_stack(blends)


def _hinges(predictions: Array, count: int) -> Array:
    """A linear spline in what the predictions share. It sharpens a step that they blur."""
    centred = predictions - predictions.mean(axis=0)
    shared = centred @ np.linalg.eigh(centred.T @ centred)[1][:, -1]
    knots = np.quantile(shared, np.arange(1, count) / count)
    return np.maximum(shared[:, None] - knots, 0)


def _chosen_bends(problem: Problem) -> Bends:
    rows = problem.sampling.subset(MAX_ROWS)
    sample = with_one_instrument(problem.sample[rows], problem.linear)
    bends, given = Bends.candidates(sample), Projection(sample.x, problem.sampling[rows])
    few = problem.sample.z.shape[1] <= MAX_LEARNED_INSTRUMENTS
    each = problem.sample.z[rows] if few else sample.z
    chosen = choose(bends(sample.x), np.column_stack([sample.y, sample.t, each]), given)
    if (units := problem.sampling.unit_count) < FEW_UNITS:
        squares = [((column, 2),) for column in range(sample.x.shape[1])]
        places = [place for place, term in enumerate(bends.terms.terms) if term in squares]
        chosen = sorted({*chosen, *places[: units // UNITS_PER_TERM]})
    return bends.only(chosen)


def _no_own_variation(share: float) -> Check:
    meaning = (
        "The instruments are all but a function of the covariates, so only the assumption "
        "that the outcome is linear in those identifies the effect."
    )
    needs = f"at least {MIN_LEFT}"
    return Check("own variation", share, np.nan, False, "weak instruments", meaning, needs)
