import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pandas as pd
import pytest

from viv import InputError
from viv.data import Benchmark, Demands, Shapes, Simulation, Twins, TwinsSynthetic, twins
from viv.evaluation.metrics import instrument_corr_u, reference_scores, score


def test_demands_matches_the_protocols_first_row():
    train = Demands().replication(0).train
    sample, truth = train.sample, train.truth
    row = [
        *sample.x[0],
        truth.z[0, 0],
        sample.t[0],
        sample.y[0],
        sample.y[0] - truth.u[0],
        truth.paper_grid[0],
        truth.paper_target[0],
    ]
    expected = [4.912133, 4, 1.527319, 0.232526, -1.044067, 0.854022, -1.731878, 1.092863]
    assert row == pytest.approx(expected, abs=1e-6)


def test_the_true_function_scores_what_the_protocol_says():
    data = Demands().replication(0)
    scores = score(data.train.truth.g, data)
    assert scores["mse_in"] == pytest.approx(0.018, abs=0.003)
    assert scores["mse_do"] < 1e-12 and scores["effect_rmse"] < 1e-12
    assert scores["effect_true"] == pytest.approx(-0.27, abs=0.01)
    # The best model that ignores T is a little below the protocol's fitted one, at 0.13.
    assert 0.09 < reference_scores(data)["flat_mse_in"] < 0.13


@pytest.mark.parametrize("rho", [-0.9, 0, 0.5])
def test_rho_sets_the_confounding_and_the_real_instrument_is_clean(rho):
    train = Demands(rho=rho, n=20_000).replication(100).train
    assert instrument_corr_u(train.sample.t, train) == pytest.approx(abs(rho) * 0.36, abs=0.025)
    assert instrument_corr_u(train.truth.z, train) < 0.025
    assert instrument_corr_u(train.sample.x.sum(axis=1), train) < 1e-4


class Outside(Benchmark):
    """A binary treatment, in large units and with a slope that each draw picks anew."""

    def simulate(self, rng):
        x, slope = rng.normal(size=(500, 1)), rng.uniform(50, 150)
        t, u = 1.0 * (rng.random(500) < 0.01), rng.normal(size=500)
        return Simulation(t=t, x=x, z=x[:, :0], u=u, g=lambda t, x: slope * t + 10 * x[:, 0])


def test_an_outside_benchmark_is_scored_as_written():
    data, written = Outside().replication(0), Outside().simulate(np.random.default_rng(2023))
    np.testing.assert_array_equal(data.train.sample.y, written.y)
    exact = score(written.g, data)
    assert exact["mse_in"] == exact["mse_out"] == exact["mse_do"] == 0
    between = score(lambda t, x: written.g(t, x) + 99 * t * (1 - t), data)
    assert between == pytest.approx(exact)
    assert score(lambda t, x: written.g(t, x) + t, data)["mse_in"] == pytest.approx(0.5)


def test_a_sample_holds_no_truth_and_cannot_be_changed():
    sample = Shapes(shape="abs").replication(100).train.sample
    assert sample.z.shape == sample.x.shape == (5000, 0)
    with pytest.raises(ValueError, match="read-only"):
        sample.y[0] = 0


def test_twins_is_cut_and_scored_as_in_the_paper(outside):
    outside("twins.csv")
    data = Twins().replication(0)
    assert (len(data.train.sample), len(data.test.sample)) == (2951, 1055)
    scores = score(data.train.truth.g, data)
    assert scores["mse_in"] == pytest.approx(0.108, abs=0.015)
    assert scores["effect_true"] == pytest.approx(-0.63, abs=0.02)


def test_synthetic_twins_has_the_listed_frequencies():
    a, c, z = TwinsSynthetic().columns(np.random.default_rng(100))
    assert [(a == 1).mean(), (c == 3).mean(), (z == 2).mean()] == pytest.approx(
        [4417 / 5271, 2263 / 5271, 992 / 5271], abs=0.02
    )


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A loopback server with a stand-in for the full table, and the codes that it should give."""
    codes = TwinsSynthetic().columns(np.random.default_rng(100)).T.astype(np.uint8)
    table = pd.DataFrame(
        np.column_stack([np.full((len(codes), 4), 1500), codes]),
        columns=["a", "dbirwt_1", *"bcdef"],
        dtype=float,
    )
    extra = pd.DataFrame(
        [[1, 2500, 1, 1, 1, 1, 1], [np.nan, 900, 1, 1, 1, 1, 1]], columns=table.columns
    )
    pd.concat([extra, table]).to_csv(tmp_path / "full.csv", index=False)
    table[1:].to_csv(tmp_path / "short.csv", index=False)
    monkeypatch.setattr(twins, "SHA256", hashlib.sha256(codes.tobytes()).hexdigest())
    monkeypatch.setattr(twins.platformdirs, "user_cache_path", lambda name: tmp_path / "cache")
    monkeypatch.delenv("VIV_DATA_DIR", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", codes
        server.shutdown()


def test_twins_is_downloaded_once(served, tmp_path):
    address, codes = served
    assert (Twins(url=f"{address}/full.csv").load() == codes).all()
    (tmp_path / "full.csv").unlink()
    assert (Twins(url=f"{address}/full.csv").load() == codes).all()


@pytest.mark.parametrize(
    ("name", "message"), [("short.csv", "content differs"), ("gone.csv", "VIV_DATA_DIR")]
)
def test_a_bad_download_is_explained_and_not_cached(served, tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        Twins(url=f"{served[0]}/{name}").load()
    assert not list((tmp_path / "cache").iterdir())
