"""`viv.estimate` and `viv.load`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any

from rich.console import Console

from viv import backbones, generators, storage
from viv.analysis import conclude, identify, require_suitable
from viv.backbones import Backbone
from viv.errors import unknown
from viv.fitting import Seeded, one_blas_thread
from viv.generators import Generator
from viv.results.origin import describe_origin
from viv.results.result import Result
from viv.stats.sampling import Errors
from viv.tables.preparing import prepare
from viv.tables.reading import Reading, Source
from viv.tables.roles import Roles

BASES = {"Backbone", "Generator", "IdentifiedGenerator"}


def estimate(
    table: Source,
    *,
    outcome: str,
    treatment: str,
    covariates: Sequence[str] | None = None,
    instruments: Sequence[str] | None = None,
    absorb: Sequence[str] | None = None,
    weights: str | None = None,
    cluster: str | Sequence[str] | None = None,
    categorical: Sequence[str] | None = None,
    generator: str | Generator = "auto",
    backbone: str | Backbone = "deepiv",
    errors: Errors = "robust",
    seed: int = 0,
    progress: bool = True,
    **reading: Any,
) -> Result:
    """Estimate the effect of `treatment` on `outcome`, and say whether to believe it.

    table: a pandas, polars or pyarrow table, or the path of a CSV, Excel, Parquet, Feather, Stata
        or SPSS file.
    instruments: with them the answer is 2SLS; without, `generator` makes one.
    absorb: columns whose every value gets a fixed effect. Rows alone in a group are dropped.
    weights: a column of sampling or analytic weights.
    cluster: one or two columns that label groups of dependent rows.
    categorical: covariates or instruments whose numbers are really category codes.
    generator, backbone: a name, which gets `seed`, or an estimator, which is copied. The
        backbone gives the dose-response curve and `predict`, and is fitted when they need it.
    errors: `robust` or `classical`, where there are no clusters.
    reading: `missing`, the codes for a missing value; `decimal`, `encoding` or `sheet`.
    """
    roles = Roles.checked(
        {"outcome": outcome, "treatment": treatment, "covariates": covariates}
        | {"instruments": instruments, "absorb": absorb, "weights": weights}
        | {"cluster": cluster, "categorical": categorical}
    )
    if strange := reading.keys() - Reading().settings():
        raise unknown("setting", min(strange), roles.settings() | Reading().settings())
    if roles.instruments and str(generator).lower() == "auto":
        generator = "trueiv"  # the same answer, without loading torch
    chosen = _maker(generator, generators, Generator, seed)()
    new_backbone = _maker(backbone, backbones, Backbone, seed)
    require_suitable(chosen, roles)
    with stages(progress) as stage, one_blas_thread():
        stage("Reading the table")
        prepared = prepare(table, roles, Reading(**reading), errors)
        stage("Estimating the effect")
        settings = {"generator": generator, "backbone": backbone, "errors": errors} | reading
        origin = describe_origin(table, settings, chosen.seed)
        return conclude(prepared, identify(prepared, chosen), new_backbone, origin)


def load(path: storage.PathLike) -> Any:
    """Read a result or an estimator that `save` wrote. No code from the file runs."""
    for package in (generators, backbones):
        for name in package.__all__:
            getattr(package, name)  # defines the class, and so makes its tag known
    return storage.read(path)


@contextmanager
def stages(shown: bool) -> Iterator[Callable[[str], None]]:
    """Progress on stderr: a spinner in a terminal or a notebook, and plain lines in a log."""
    console = Console(stderr=True, quiet=not shown, markup=False)
    if shown and (console.is_terminal or console.is_jupyter):
        with console.status("") as status:
            yield status.update
    else:
        yield lambda name: console.out(f"{name}...", highlight=False)


def _maker(choice: Any, package: ModuleType, base: type[Seeded], seed: int) -> Callable[[], Any]:
    """Checks the choice now, but imports the method's class only when one is made."""
    if isinstance(choice, base):
        return partial(replace, replace(choice))
    names = {name.lower(): name for name in package.__all__ if name not in BASES}
    if str(choice).lower() not in names:
        raise unknown(base.__name__.lower(), choice, names)
    return partial(_make, package.__name__, names[choice.lower()], Seeded(seed=seed).seed)


def _make(package: str, name: str, seed: int) -> Any:
    return getattr(import_module(package), name)(seed=seed)
