"""Each baseline does what its paper says, on the kind of data that it was made for."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from viv.backbones import Linear2SLS
from viv.generators import GIV, UAS, WAS, AutoIV, ModeIV

ROWS = 5000


def candidates(strengths, direct=0.0):
    """The effect is 1. `direct` is each candidate's own path to the outcome."""
    rng = np.random.default_rng(100)
    x, hidden = rng.normal(size=(ROWS, len(strengths))), rng.normal(size=ROWS)
    t = x @ strengths + hidden + rng.normal(0, 0.5, ROWS)
    return t + (x * direct).sum(axis=1) + 2 * hidden, t, x


def second_stage(generator, y, t, x, controls=None):
    z = generator.fit(y, t, x=x).transform(y, t, x=x)
    return Linear2SLS().fit(y, t, z=z, x=controls)


@pytest.mark.parametrize("cls", [UAS, WAS, ModeIV])
def test_a_score_of_valid_candidates_removes_the_bias(cls):
    y, t, x = candidates([0.4] * 6)
    assert Linear2SLS().fit(y, t, z=t).effect_ > 1.5
    assert second_stage(cls(), y, t, x).effect_ == pytest.approx(1, abs=0.12)


def test_weights_help_when_candidates_differ_in_strength_and_sign():
    data = candidates([1.0, -0.6, 0.1, 0, 0, 0])
    assert (
        second_stage(WAS(), *data).standard_error_
        < 0.3 * second_stage(UAS(), *data).standard_error_
    )


def test_modeiv_survives_invalid_candidates():
    data = candidates([0.7] * 7, direct=[0, 0, 0, 0, 1, 2, 3])
    assert second_stage(UAS(), *data).effect_ > 1.8
    assert second_stage(ModeIV(), *data).effect_ == pytest.approx(1, abs=0.1)


def test_autoiv_separates_instruments_from_confounders():
    y, t, x = candidates([0.8, 0.8, 0.6, 0.6, 0], direct=[0, 0, 1.5, 1.5, 1])
    generator = AutoIV(seed=100).fit(y, t, x=x)
    z = generator.transform(y, t, x=x)[:, 0]
    valid, confounding = (
        abs(np.corrcoef(z, x[:, pair].sum(axis=1))[0, 1]) for pair in ([0, 1], [2, 3])
    )
    assert valid > 0.85 and confounding < 0.35
    assert Linear2SLS().fit(y, t, z=z, x=x[:, 2:]).effect_ == pytest.approx(1, abs=0.12)
    misfit = [value for _, value in generator.curves_["autoiv/information_loss"]]
    assert misfit[-1] < misfit[0] - 0.3


def test_giv_finds_the_sources():
    rng = np.random.default_rng(100)
    x, hidden, source = (
        rng.normal(size=(ROWS, 3)),
        rng.normal(size=ROWS),
        rng.integers(3, size=ROWS),
    )
    t = 5.0 * source + np.array([1, -0.5, 0.5])[source] * x[:, 0] + x[:, 1] + 0.7 * hidden
    y = t + x.sum(axis=1) + 8 * hidden
    z = GIV(groups=[3]).fit(y, t, x=x).transform(y, t, x=x)
    assert adjusted_rand_score(source, z @ [1, 2]) > 0.95
    assert Linear2SLS().fit(y, t, z=t, x=x).effect_ > 1.25
    assert second_stage(GIV(), y, t, x, controls=x).effect_ == pytest.approx(1, abs=0.1)


def test_giv_learns_a_representation_that_the_pooled_rows_hide():
    """The sources' rules have opposite signs, so over all rows T does not depend on X."""
    rng = np.random.default_rng(100)
    x, source = rng.normal(size=(ROWS, 2)), rng.integers(2, size=ROWS)
    t = (2 * source - 1) * (1 + x[:, 0] ** 2 + x[:, 1]) + rng.normal(0, 0.3, ROWS)

    def agreement(**settings):
        z = GIV(groups=[2], **settings).fit(t, t, x=x).transform(t, t, x=x)
        return adjusted_rand_score(source, z[:, 0])

    assert agreement() > 0.75 > agreement(rounds=0, iterations=60)
