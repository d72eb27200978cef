"""One analysis of one table."""

from dataclasses import replace

import numpy as np
import pandas as pd

from viv.backbones import Backbone
from viv.data.encoding import Encoder
from viv.data.sample import Array, Sample, central_grid
from viv.data.table import Roles, complete_rows
from viv.errors import InputError
from viv.generators import Auto, Generator, IdentifiedGenerator
from viv.inference import conclusions
from viv.inference.conclusions import Conclusion
from viv.inference.finding import Finding
from viv.inference.response import Response
from viv.learning.estimator import MIN_ROWS
from viv.learning.iv import Errors, LinearIV
from viv.learning.linear import require_full_rank, slopes

MIN_ROWS_TO_GENERATE = 100
CURVE_ROWS = 2_000


class Analysis:
    """Checks the table on construction, so that bad input is refused before any training."""

    def __init__(self, table: pd.DataFrame, roles: Roles, errors: Errors) -> None:
        if errors not in ("robust", "classical"):
            raise InputError(
                f"errors must be 'robust' or 'classical', not {errors!r}. Set cluster for "
                "clustered errors."
            )
        self.roles, self.total, self.rows = roles, len(table), complete_rows(table)
        self.y, self.t = self.rows[roles.outcome], self.rows[roles.treatment]
        self.x, self.z = self.rows[list(roles.covariates)], self.rows[list(roles.instruments)]
        self._require_rows(MIN_ROWS if roles.instruments else MIN_ROWS_TO_GENERATE)
        self.clusters = self._clusters()
        sample, self.unit = self._encode()
        self.linear = LinearIV(sample, errors, self.clusters)

    def check(self, generator: Generator) -> None:
        if self.roles.instruments and not (
            isinstance(generator, Auto) or generator.needs_instrument
        ):
            raise InputError(
                f"Give either instruments or the generator {type(generator).__name__}, not both."
            )
        if generator.needs_instrument and not self.roles.instruments:
            raise InputError(f"{type(generator).__name__} needs instruments.")
        generator.require_covariates(len(self.roles.covariates))

    def conclude(self, generator: Generator) -> Conclusion:
        self.check(generator)
        y, t, x = self.y, self.t, self.x
        if self.roles.instruments:
            return conclusions.from_instruments(self.linear, self.unit, self.z)
        if not isinstance(generator, IdentifiedGenerator):
            z = generator.fit(y, t, x=x).transform(y, t, x=x)
            return conclusions.from_unverified(generator, self.linear, self.unit, z)
        if generator.fit(y, t, x=x, clusters=self.clusters).answer_.failure:
            return conclusions.from_failed(generator)
        return conclusions.from_supported(generator, generator.transform(y, t, x=x))

    def finish(self, conclusion: Conclusion, backbone: Backbone) -> Finding:
        """Fit the backbone with and without the instrument, and put everything together."""
        answer, z, unverified = conclusion.answer, conclusion.z, conclusion.verdict == "unverified"
        model = naive = Response(backbone, self.y, self.t, self.t, self.x, correct=True)
        if z is not None:
            model = Response(backbone, self.y, self.t, z, self.x, correct=not unverified)
        if unverified:
            answer = replace(answer, effect=self._slope(model), naive_effect=self._slope(naive))
        error, pieces, aligned = np.nan, [], None
        if self.roles.instruments:
            error = self.linear.two_stage().error * self.unit
            pieces = [(low * self.unit, high * self.unit) for low, high in self.linear.robust_set()]
        elif z is not None:
            aligned = pd.DataFrame(z, self.rows.index).reindex(range(self.total)).to_numpy()
        return Finding(
            effect=answer.effect,
            interval=answer.interval,
            naive_effect=answer.naive_effect,
            verdict=conclusion.verdict,
            method=conclusion.method,
            explanation=conclusion.explanation,
            standard_error=error,
            robust_set=pieces,
            checks=conclusion.check_table(),
            sensitivity=answer.sensitivity,
            dose_response=self._dose_response(None if z is None else model, naive),
            instrument=aligned,
            rows_used=len(self.rows),
            rows_dropped=self.total - len(self.rows),
            roles=self.roles,
            response=model,
        )

    def _require_rows(self, least: int) -> None:
        if len(self.rows) < least:
            raise InputError(
                f"Too few rows: {len(self.rows)} of {self.total} are complete, and at least "
                f"{least} are needed."
            )

    def _clusters(self) -> Array | None:
        if self.roles.cluster is None:
            return None
        codes, levels = pd.factorize(self.rows[self.roles.cluster])
        if len(levels) < (least := max(5, 2 * len(self.roles.instruments) + 1)):
            raise InputError(
                f"Column {self.roles.cluster!r} has {len(levels)} clusters, and at least {least} "
                "are needed."
            )
        return codes

    def _encode(self) -> tuple[Sample, float]:
        """The scaled sample, once every column is known to add something."""
        for name in self.roles.modelled:
            if (self.rows[name] == self.rows[name].iloc[0]).all():
                raise InputError(f"Column {name!r} is constant in the rows used. Leave it out.")
        outcome, treatment = Encoder("outcome", numeric=True), Encoder("treatment", numeric=True)
        covariates, instruments = Encoder("covariates"), Encoder("instruments")
        y, t = outcome.fit_transform(self.y), treatment.fit_transform(self.t)
        x, z = covariates.fit_transform(self.x), instruments.fit_transform(self.z)
        self._require_rows(2 * (x.shape[1] + z.shape[1] + 2))
        require_full_rank(
            np.hstack([x, z, t]), covariates.names + instruments.names + treatment.names
        )
        require_full_rank(np.hstack([x, t, y]), covariates.names + treatment.names + outcome.names)
        return Sample(y[:, 0], t[:, 0], x, z), float(outcome.scale_[0] / treatment.scale_[0])

    def _dose_response(self, model: Response | None, naive: Response) -> pd.DataFrame:
        levels = self.t.unique()
        doses = np.sort(levels) if len(levels) <= 10 else central_grid(self.t, 25)
        x = self.x.sample(min(CURVE_ROWS, len(self.x)), random_state=0)

        def means(response: Response) -> list[float]:
            return [float(response.predict(dose, x=x).mean()) for dose in doses]

        outcome = means(model) if model else np.nan
        return pd.DataFrame({"treatment": doses, "outcome": outcome, "naive": means(naive)})

    def _slope(self, model: Response) -> float:
        return float(slopes(lambda t, x: model.predict(t, x=x), self.t.to_numpy(), self.x).mean())
