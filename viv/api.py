"""`viv.estimate` and `viv.load`."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from inspect import isabstract
from pathlib import Path
from types import ModuleType
from typing import Any

from rich.console import Console

from viv import backbones, generators, storage
from viv.backbones import Backbone
from viv.data.sample import Array
from viv.data.table import Roles, Source
from viv.errors import InputError, unknown
from viv.generators import Generator
from viv.inference.analysis import Analysis
from viv.inference.finding import Finding
from viv.learning.iv import Errors
from viv.reporting.finding import Summary, page, summarize


class Result(Finding):
    """What `estimate` returns. `Finding` lists its attributes."""

    def summary(self) -> Summary:
        return summarize(self)

    def report(self, path: storage.PathLike) -> None:
        """Write one self-contained HTML page."""
        with storage.replacing(path) as draft:
            draft.write_text(page(self), "utf-8")

    def predict(self, table: Source) -> Array:
        """The expected outcome of each row if its treatment were set to the value in the row."""
        if self.method == "none":
            warnings.warn(
                f"The verdict is {self.verdict}: these predictions are associations, not effects.",
                stacklevel=2,
            )
        roles = self.roles
        categories = [
            column.name
            for column in self.response.backbone.x_.columns_
            if column.levels is not None
        ]
        rows = roles.select(table, [roles.treatment, *roles.covariates], categories)
        return self.response.predict(rows[roles.treatment], x=rows[list(roles.covariates)])

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return self.summary().html


def estimate(
    table: Source,
    *,
    outcome: str,
    treatment: str,
    covariates: Sequence[str] | None = None,
    instruments: Sequence[str] | None = None,
    generator: str | Generator = "auto",
    backbone: str | Backbone = "deepiv",
    errors: Errors = "robust",
    seed: int = 0,
    progress: bool = True,
    **reading: Any,
) -> Result:
    """Estimate the effect of `treatment` on `outcome`, and say whether to believe it.

    table: a DataFrame, or the path of a CSV, TSV, Parquet, Excel or Stata file.
    instruments: with them the answer is 2SLS; without, `generator` makes one.
    generator, backbone: a name, which gets `seed`, or an estimator, which is copied. The
        backbone gives the dose-response curve and `predict`.
    errors: of 2SLS, `robust` or `classical`.
    reading: `cluster`, `categorical`, `decimal`, `encoding` or `sheet`; see `Roles`.
    """
    columns = {
        "outcome": outcome,
        "treatment": treatment,
        "covariates": covariates,
        "instruments": instruments,
    }
    roles = Roles.checked(columns | reading)
    chosen = (
        _method(generator, generators, Generator, seed),
        _method(backbone, backbones, Backbone, seed),
    )
    with stages(progress) as stage:
        stage("Reading the table")
        analysis = Analysis(roles.read(table), roles, errors)
        stage("Estimating the effect")
        conclusion = analysis.conclude(chosen[0])
        stage("Fitting the dose-response curve")
        return Result(**vars(analysis.finish(conclusion, chosen[1])))


def load(path: storage.PathLike) -> Any:
    """Read a result or an estimator that `save` wrote. No code from the file runs."""
    if not Path(path).is_file():
        raise InputError(f"There is no file {path}.")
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


def _method(choice: Any, module: ModuleType, base: Any, seed: int) -> Any:
    if isinstance(choice, base):
        return replace(choice)
    classes = {
        name.lower(): getattr(module, name)
        for name in module.__all__
        if not isabstract(getattr(module, name))
    }
    if str(choice).lower() not in classes:
        raise unknown(base.__name__.lower(), choice, classes)
    return classes[choice.lower()](seed=seed)
