"""From a prepared table to a result: estimate, decide, and put the findings together."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from viv.backbones.base import Backbone
from viv.data.sample import Array
from viv.errors import InputError
from viv.estimators.base import REHEARSAL_COLUMNS, Estimate, Verdict
from viv.estimators.instrumented import with_instruments
from viv.estimators.ols import OLS
from viv.estimators.verdict import consulted, decide
from viv.generators.base import Generator
from viv.generators.identified import IdentifiedGenerator
from viv.results.explanation import explain
from viv.results.response import Response
from viv.results.result import Result
from viv.stats.linear import EVERYTHING, LinearModel
from viv.stats.robustness import Robustness, strength_by_omission, strengths
from viv.tables.preparing import Table
from viv.tables.roles import Roles


@dataclass(frozen=True)
class Identification:
    """Every estimate, the one that settles the verdict, and the instrument for a backbone. That
    is None if there is no answer to stand on. `unlearned` is a bias for the band to allow for."""

    estimates: list[Estimate]
    deciding: Estimate
    verdict: Verdict
    z: Array | None
    unlearned: float = 0.0


def require_suitable(generator: Generator, roles: Roles) -> None:
    name = type(generator).__name__
    if roles.instruments and not generator.accepts_instruments:
        raise InputError(f"Give either instruments or the generator {name}, not both.")
    if generator.needs_instrument and not roles.instruments:
        raise InputError(f"{name} needs instruments.")
    generator.require_covariates(len(roles.covariates))


def identify(table: Table, generator: Generator) -> Identification:
    problem = table.problem
    if table.roles.instruments:
        found = with_instruments(problem, generator.seed)
        verdict = found.headline.verdict
        return Identification(found.estimates, found.headline, verdict, found.z, found.unlearned)
    if not isinstance(generator, IdentifiedGenerator):
        return _unverified(table, generator)
    verdict, deciding = decide(generator.solve(problem).estimates_)
    generated = generator.instrument(problem) if verdict == "supported" else None
    return Identification(generator.estimates_, deciding, verdict, generated)


def conclude(
    table: Table, found: Identification, backbone: Callable[[], Backbone], origin: dict[str, str]
) -> Result:
    tried, deciding, verdict, z = found.estimates, found.deciding, found.verdict, found.z
    instrumented = bool(table.roles.instruments)
    response = Response(table, backbone, z, deciding, found.unlearned)
    if verdict == "unverified":
        deciding = replace(deciding, effect=response.mean_slope())
        tried = [deciding]
    headline = None if z is None else deciding
    ols = OLS().fit(table.problem).estimate_
    return Result(
        effect=headline.effect if headline else np.nan,
        interval=headline.interval if headline else EVERYTHING,
        naive_effect=ols.effect,
        verdict=verdict,
        method=headline.method if headline else "none",
        explanation=explain(headline, consulted(tried), instrumented),
        standard_error=deciding.standard_error,
        robust_set=deciding.robust_set,
        estimates=_estimate_table([ols, *tried]),
        coefficients=pd.concat([each.coefficients for each in (ols, *tried)], ignore_index=True),
        checks=_check_table(tried),
        rehearsal=_rehearsal_table(tried),
        robustness=_robustness(table),
        sensitivity=ols.sensitivity,
        instrument=None if z is None or instrumented else _aligned(z, table),
        absorbed={name: len(levels) for name, levels in table.absorbed.items()},
        columns=table.columns,
        rows_used=len(table.rows),
        dropped_rows=table.dropped,
        dropped_columns=table.problem.redundant,
        origin=origin,
        roles=table.roles,
        reading=table.reading,
        response=response,
    )


def _unverified(table: Table, generator: Generator) -> Identification:
    """A generator of the grid takes the user's own columns. Its effect is the backbone's."""
    problem, encoders = table.problem, table.problem.encoders
    y, t = encoders.y.unscale(problem.net.y), encoders.t.unscale(problem.net.t)
    x = table.rows[list(encoders.x.used_spans)]
    z = generator.fit(y, t, x=x).transform(y, t, x=x)
    estimate = Estimate.of(
        problem,
        method=type(generator).__name__.lower(),
        assumes=generator.assumes,
        effect=np.nan,
        interval=EVERYTHING,
    )
    return Identification([estimate], estimate, "unverified", z)


def _robustness(table: Table) -> Robustness:
    """A covariate that was absorbed for its many levels is measured by leaving it out."""
    problem, sampling = table.problem, table.problem.sampling
    known = strengths(problem.linear, problem.encoders.x.used_spans)
    for index, name in enumerate(table.absorbed):
        if name not in table.roles.absorb:
            others = replace(
                sampling, groups=sampling.groups[:index] + sampling.groups[index + 1 :]
            )
            known[name] = strength_by_omission(problem.linear, LinearModel(problem.sample, others))
    return Robustness.of(problem.linear, problem.encoders.unit, known)


def _rehearsal_table(estimates: list[Estimate]) -> pd.DataFrame:
    """That of the last method that was consulted and got so far."""
    tables = [each.rehearsal for each in consulted(estimates) if each.rehearsal is not None]
    return tables[-1] if tables else pd.DataFrame(columns=REHEARSAL_COLUMNS)


def _estimate_table(estimates: list[Estimate]) -> pd.DataFrame:
    rows = [
        (each.method, each.assumes, each.effect, *each.interval, each.status)
        for each in estimates
        if each.status != "inapplicable"
    ]
    return pd.DataFrame(rows, columns=["method", "assumes", "effect", "low", "high", "status"])


def _check_table(estimates: list[Estimate]) -> pd.DataFrame:
    rows = [
        (
            each.method,
            check.name,
            check.statistic,
            check.p_value,
            bool(check.passed),
            check.meaning,
            check.threshold,
        )
        for each in estimates
        for check in each.checks
    ]
    columns = ["method", "check", "statistic", "p_value", "passed", "meaning", "threshold"]
    return pd.DataFrame(rows, columns=columns)


def _aligned(z: Array, table: Table) -> Array:
    return pd.DataFrame(z, table.rows.index).reindex(range(table.total)).to_numpy()
