"""From a prepared table to a result: estimate, decide, and put the findings together."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from viv.backbones.base import Backbone
from viv.data.sample import Array
from viv.errors import InputError
from viv.estimators.base import REHEARSAL_COLUMNS, Estimate
from viv.estimators.ols import OLS
from viv.estimators.two_stage import TwoStage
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

# The estimates, and the instrument for a backbone: None if there is no answer to stand on.
Identification = tuple[list[Estimate], Array | None]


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
        return [TwoStage().fit(problem).estimate_], problem.sample.z
    if not isinstance(generator, IdentifiedGenerator):
        return _unverified(table, generator)
    answered = generator.solve(problem).answer_.status == "supported"
    return generator.estimates_, generator.instrument(problem) if answered else None


def conclude(table: Table, found: Identification, backbone: Callable[[], Backbone]) -> Result:
    (tried, z), instrumented = found, bool(table.roles.instruments)
    verdict, deciding = decide(tried)
    response = Response(table, backbone, z, correct=verdict != "unverified")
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
        rows_used=len(table.rows),
        dropped_rows=table.dropped,
        dropped_columns=table.problem.redundant,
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
    return [estimate], z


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
        (each.method, check.name, check.statistic, check.p_value, bool(check.passed), check.meaning)
        for each in estimates
        for check in each.checks
    ]
    columns = ["method", "check", "statistic", "p_value", "passed", "meaning"]
    return pd.DataFrame(rows, columns=columns)


def _aligned(z: Array, table: Table) -> Array:
    return pd.DataFrame(z, table.rows.index).reindex(range(table.total)).to_numpy()
