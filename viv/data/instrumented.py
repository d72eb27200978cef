"""Simulated tables with instruments and a constant effect of 2, for the calibration.

Unless said, T = (the instrument's part) + U + noise / 2 and Y = 2 T + 2 U + noise, where U and
the noises are standard normal. `hard` designs break the usual interval; `ordinary` ones do not.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd

from viv.data.sample import Array

EFFECT = 2.0
Rng = np.random.Generator
Kind = Literal["hard", "nonlinear", "ordinary"]
Drawn = tuple[pd.DataFrame, dict[str, Any]]


@dataclass(frozen=True)
class Instrumented:
    """`draw` gives a table, and the arguments of `viv.estimate` that describe it."""

    kind: Kind
    draw: Callable[[Rng], Drawn]


def _table(
    rng: Rng, z: Array, part: Array, u: Any = None, x: Any = None, level: Any = 0, **groups: Any
) -> Drawn:
    """`groups` gives the columns for `cluster`, `absorb` or `weights`."""
    rows = len(part)
    u = rng.normal(size=rows) if u is None else u
    t = part + u + rng.normal(size=rows) / 2
    y = EFFECT * t + level + 2 * u + rng.normal(size=rows)
    instruments = pd.DataFrame(z).add_prefix("z")
    covariates = pd.DataFrame(x, range(rows)).add_prefix("x")
    roles: dict[str, Any] = {"instruments": list(instruments), "covariates": list(covariates)}
    roles |= {name: [name] for name in groups} | {"outcome": "y", "treatment": "t"}
    roles["categorical"] = ["z0"] * (z.dtype == int)
    return pd.concat([instruments, covariates], axis=1).assign(y=y, t=t, **groups), roles


def _clustered(rng: Rng, cluster: Array) -> Array:
    """A confounder of which the cluster shares half."""
    return (rng.normal(size=cluster.max() + 1)[cluster] + rng.normal(size=len(cluster))) / 2**0.5


def _judges(rng: Rng, count: int, rows: int, strength: float, by: str = "") -> Drawn:
    judge = np.arange(rows) % count
    if by == "one single case":
        judge = np.r_[judge, count]
    part = strength * rng.normal(size=count + 1)[judge]
    if by == "week":
        week = rng.integers(60, size=rows)
        return _table(rng, judge, part, _clustered(rng, week), cluster=week)
    return _table(rng, judge, part, **{"cluster": judge} if by == "judge" else {})


def _courts(rng: Rng) -> Drawn:
    """Courts of two to five judges, who have three to twelve cases and noise of their own."""
    court = np.repeat(np.arange(40), rng.integers(2, 6, 40))
    judge = np.repeat(np.arange(len(court)), rng.integers(3, 13, len(court)))
    lenient, noisy = rng.normal(size=(2, len(court)))[:, judge]
    u = np.exp(0.3 * noisy) * rng.normal(size=len(judge))
    return _table(rng, judge, 0.6 * lenient, u, level=np.sin(court[judge]), absorb=court[judge])


def _treated_clusters(rng: Rng, treated: int) -> Drawn:
    cluster = np.arange(900) % 30
    z = 1.0 * (cluster < treated)
    return _table(rng, z, 4 * z, _clustered(rng, cluster), cluster=cluster)


def _cluster_level(rng: Rng, sizes: Array, covariates: int = 0) -> Drawn:
    cluster = np.repeat(np.arange(len(sizes)), sizes)
    z, *x = rng.normal(size=(1 + covariates, len(sizes)))[:, cluster]
    return _table(
        rng, z, 1.5 * z, _clustered(rng, cluster), np.transpose(x) if x else None, cluster=cluster
    )


def _rare(rng: Rng) -> Drawn:
    z = 1.0 * (np.arange(500) < 5)
    return _table(rng, z, 8 * z, (1 + z) * rng.normal(size=500))


def _long_tailed(rng: Rng) -> Drawn:
    z = rng.lognormal(0, 1.5, 200)
    return _table(rng, z, z, np.sqrt(z) * rng.normal(size=200))


def _normal(rng: Rng, rows: int, count: int, strength: float, with_: str = "") -> Drawn:
    z, x = rng.normal(size=(rows, count)), rng.normal(size=(rows, 3))
    groups: dict[str, Array] = {
        "cluster": np.arange(rows) % 50,
        "absorb": np.arange(rows) % (rows // 4),
    }
    groups["weights"] = rng.uniform(0.3, 3, rows)
    u = _clustered(rng, groups["cluster"]) if with_ == "cluster" else None
    part = strength * z.sum(axis=1) + x[:, 0]
    return _table(rng, z, part, u, x, x[:, 1], **{with_: groups[with_]} if with_ else {})


def _binary(rng: Rng) -> Drawn:
    x, z = rng.normal(size=(1000, 2)), 1.0 * (rng.random(1000) < 0.3)
    return _table(rng, z, z + x[:, 0] ** 2, x=x, level=np.sin(2 * x[:, 1]))


def _bent(rng: Rng, bend: Callable[[Array], Array], covariates: int, weight: float = 0.6) -> Drawn:
    x = rng.normal(size=(5000, covariates))
    z = weight * bend(x) + rng.normal(size=5000)
    return _table(rng, z, z, x=x, level=bend(x))


def _ring(x: Array) -> Array:
    return 1.0 * (x[:, 0] ** 2 + x[:, 1] ** 2 < 1.4)


def _targeted(rng: Rng) -> Drawn:
    """An offer whose chance jumps along a slope. People in a cluster are alike, and weighted."""
    cluster = np.arange(3000) % 150
    x = (rng.normal(size=(150, 4))[cluster] + rng.normal(size=(3000, 4))) / 2**0.5
    eligible = x[:, 0] + x[:, 1] - x[:, 2] > 0.5
    z = 1.0 * (rng.random(3000) < 0.25 + 0.5 * eligible)
    u, weights = _clustered(rng, cluster), rng.uniform(0.5, 2, 3000)
    return _table(rng, z, 2 * z, u, x, 3 * eligible, cluster=cluster, weights=weights)


_BY_KIND: dict[Kind, dict[str, Callable[[Rng], Drawn]]] = {
    "hard": {
        "20 useless judges, clustered by judge": partial(
            _judges, count=20, rows=1000, strength=0, by="judge"
        ),
        "20 useless judges, and one with a single case": partial(
            _judges, count=20, rows=1000, strength=0, by="one single case"
        ),
        "100 judges, 600 rows": partial(_judges, count=100, rows=600, strength=0.7),
        "100 weak judges, 600 rows": partial(_judges, count=100, rows=600, strength=0.25),
        "80 judges, clustered by 60 weeks": partial(
            _judges, count=80, rows=1200, strength=0.5, by="week"
        ),
        "judges within courts": _courts,
        "40 weak continuous instruments": partial(_normal, rows=400, count=40, strength=0.08),
        "on in 1 cluster of 30": partial(_treated_clusters, treated=1),
        "on in 2 clusters of 30": partial(_treated_clusters, treated=2),
        "on in 4 clusters of 30": partial(_treated_clusters, treated=4),
        "12 clusters with 4 covariates of their own": partial(
            _cluster_level, sizes=np.full(12, 50), covariates=4
        ),
        "40 clusters, three of them huge": partial(
            _cluster_level, sizes=np.r_[500, 300, 300, [10] * 37]
        ),
        "on in 5 noisy rows of 500": _rare,
        "long-tailed instrument": _long_tailed,
    },
    "nonlinear": {
        "square of a covariate": partial(_bent, bend=lambda x: x[:, 0] ** 2, covariates=1),
        "slight square": partial(_bent, bend=lambda x: 0.25 * x[:, 0] ** 2, covariates=3),
        "wave and product, 10 covariates": partial(
            _bent, bend=lambda x: np.sin(3 * x[:, 0]) + x[:, 1] * x[:, 2], covariates=10
        ),
        "steps": partial(_bent, bend=lambda x: 2.0 * (x[:, 0] > 0) * (x[:, 1] > 0.5), covariates=5),
        "a jump along a circle": partial(_bent, bend=lambda x: 2 * _ring(x), covariates=4),
        "a product of three": partial(_bent, bend=lambda x: x[:, :3].prod(axis=1), covariates=6),
        "a targeted offer, clusters and weights": _targeted,
    },
    "ordinary": {
        "one instrument, 200 rows": partial(_normal, rows=200, count=1, strength=1),
        "three instruments": partial(_normal, rows=1000, count=3, strength=0.4),
        "50 clusters": partial(_normal, rows=1000, count=1, strength=0.8, with_="cluster"),
        "50 clusters, three instruments": partial(
            _normal, rows=1000, count=3, strength=0.5, with_="cluster"
        ),
        "100 clusters that share the instrument": partial(_cluster_level, sizes=np.full(100, 10)),
        "weights": partial(_normal, rows=1000, count=1, strength=0.8, with_="weights"),
        "a fixed effect for every four rows": partial(
            _normal, rows=1000, count=1, strength=0.8, with_="absorb"
        ),
        "a random offer, bent covariates": _binary,
    },
}
INSTRUMENTED = {
    name: Instrumented(kind, draw)
    for kind, designs in _BY_KIND.items()
    for name, draw in designs.items()
}
