"""Real tables as a benchmark."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from viv.data.benchmark import Benchmark, Replication, Simulation
from viv.errors import InputError, unknown
from viv.evaluation.planting import Case, cases, plant, public_table
from viv.settings import Text
from viv.tables.reading import Reading
from viv.tables.roles import Name, Names

TEST_SHARE = 0.1


@dataclass(kw_only=True, eq=False)
class Planted(Reading, Benchmark):
    """A real treatment, covariates and confounder, with a made-up outcome and no instrument.

    case: one of the listed public tables, as package/table/treatment. By default each seed takes
        the next one.
    varying: whether the effect changes with the first covariate. By default it does on odd seeds.
    path, treatment, covariates, hidden: your own file in place of the list. `hidden` is the
        confounder. Without it, each seed hides the next of the covariates.
    log: take the logarithm of your treatment.
    """

    case: Text | None = None
    varying: bool | None = None
    path: Text | None = None
    treatment: Name | None = None
    covariates: Names = ()
    hidden: Name | None = None
    log: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        columns = [name for name in (self.treatment, self.hidden, *self.covariates) if name]
        if self.path is None and (columns or self.log):
            raise InputError("Planted takes columns only with the path of your own file.")
        if self.path and (self.case or not self.treatment or len(columns) < 2):
            raise InputError(
                "With a path, Planted needs a treatment, and covariates or a hidden column. It "
                "takes no case."
            )
        if twice := [name for name in columns if columns.count(name) > 1]:
            raise InputError(f"Column {twice[0]!r} is used in two roles.")

    def simulate(self, rng: np.random.Generator) -> Simulation:
        return self._plant(0, rng)[1]

    def replication(self, seed: int) -> Replication:
        case, whole = self._plant(seed, np.random.default_rng(seed))
        cut = round(TEST_SHARE * len(whole.t))
        train, test = (
            replace(whole, t=whole.t[rows], x=whole.x[rows], z=whole.z[rows], u=whole.u[rows])
            for rows in (slice(cut, None), slice(cut))
        )
        return Replication(train.split(), test.split(), source=case.name, private=bool(self.path))

    def _plant(self, seed: int, rng: np.random.Generator) -> tuple[Case, Simulation]:
        case, table = self._own(seed) if self.path else self._listed(seed)
        varying = seed % 2 == 1 if self.varying is None else self.varying
        return case, plant(table, case, varying, rng)

    def _listed(self, seed: int) -> tuple[Case, pd.DataFrame]:
        named = {case.name: case for case in cases()}
        if self.case is not None and self.case not in named:
            raise unknown("case", self.case, named)
        case = cases()[seed % len(cases())] if self.case is None else named[self.case]
        return case, public_table(case.table)

    def _own(self, seed: int) -> tuple[Case, pd.DataFrame]:
        assert self.path and self.treatment
        hidden = self.hidden or self.covariates[seed % len(self.covariates)]
        shown = tuple(name for name in self.covariates if name != hidden)
        case = Case(self.path, self.treatment, self.log, hidden, shown)
        return case, self.select(self.path, case.columns, [self.treatment], ())
