"""Which column plays which role in the model."""

from collections import Counter
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import BeforeValidator

from viv.errors import InputError, unknown
from viv.settings import Configurable, Text
from viv.storage import Storable
from viv.tables.headers import tidy_name


def _listed(names: Any) -> Any:
    return () if names is None else [names] if isinstance(names, str | int) else names


def _one(name: Any) -> str | None:
    if isinstance(name, list | tuple):
        if len(name) != 1:
            raise ValueError("it must name one column")
        name = name[0]
    return None if name is None else tidy_name(name)


Name = Annotated[Text, BeforeValidator(_one)]
Names = Annotated[tuple[Name, ...], BeforeValidator(_listed)]


@dataclass(kw_only=True, eq=False)
class Roles(Configurable, Storable, tag="roles"):
    """absorb: columns whose every value gets a fixed effect.
    weights: a column of sampling or analytic weights.
    cluster: one or two columns that label groups of dependent rows.
    categorical: covariates or instruments whose numbers are really category codes.
    """

    outcome: Name
    treatment: Name
    covariates: Names = ()
    instruments: Names = ()
    absorb: Names = ()
    weights: Name | None = None
    cluster: Names = ()
    categorical: Names = ()

    def __post_init__(self) -> None:
        if isinstance(self.treatment, list | tuple) and len(self.treatment) > 1:
            raise InputError(
                f"viv estimates the effect of one treatment, but got {len(self.treatment)}: "
                f"{', '.join(map(repr, self.treatment))}. For several, use IV2SLS from "
                "linearmodels. One that is not confounded can go among the covariates."
            )
        super().__post_init__()
        self.absorb = tuple(dict.fromkeys(self.absorb))
        self.cluster = tuple(dict.fromkeys(self.cluster))
        if len(self.cluster) > 2:
            raise InputError(f"cluster takes one or two columns, not {len(self.cluster)}.")
        self._require_one_role_each()
        codes = [*self.covariates, *self.instruments, *self.absorb, *self.cluster]
        if stray := set(self.categorical) - set(codes):
            raise unknown("covariate or instrument", min(stray), codes)

    @property
    def modelled(self) -> list[str]:
        return [self.outcome, self.treatment, *self.covariates, *self.instruments]

    @property
    def numeric(self) -> list[str]:
        """The columns that must hold numbers."""
        return [self.outcome, self.treatment, *([self.weights] if self.weights else [])]

    @property
    def labels(self) -> list[str]:
        """The columns whose values are only names."""
        grouping = [*self.absorb, *self.cluster]
        return [*self.categorical, *(n for n in grouping if n not in self.modelled + self.numeric)]

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys([*self.modelled, *self.numeric, *self.absorb, *self.cluster]))

    def _require_one_role_each(self) -> None:
        name, count = Counter(self.modelled).most_common(1)[0]
        if count > 1:
            roles = [
                "the outcome",
                "the treatment",
                *["a covariate"] * len(self.covariates),
                *["an instrument"] * len(self.instruments),
            ]
            twice = [role for role, each in zip(roles, self.modelled, strict=True) if each == name]
            raise InputError(
                f"Column {name!r} is used in two roles: as {twice[0]} and as {twice[1]}."
            )
