"""Names the columns that add nothing to a linear model, and says why."""

from collections.abc import Sequence

import numpy as np

from viv.data.sample import Array
from viv.errors import InputError
from viv.stats.linear import LinearModel
from viv.stats.rank import NEGLIGIBLE
from viv.tables.encoding import Encoders

PARTNERS_SHOWN = 5


def redundant_columns(model: LinearModel, encoders: Encoders) -> dict[str, str]:
    """The covariates and instruments that the model left out."""
    kept = np.r_[np.ones(model.intercepts, bool), model.kept_x, model.kept_z]
    one_level = [
        column.name for column in encoders.x.columns_ + encoders.z.columns_ if not column.names
    ]
    return dict.fromkeys(one_level, "constant") | _reasons(
        model, encoders, np.flatnonzero(~kept), np.flatnonzero(kept)
    )


def require_treatment_variation(model: LinearModel, encoders: Encoders) -> None:
    _require_left(model, encoders, model.t.left, -2, model.control_positions)


def require_noise(model: LinearModel, encoders: Encoders) -> None:
    """An outcome that T and X determine exactly is an identity, not an effect."""
    _require_left(model, encoders, model.ols.residual, -1, np.r_[model.control_positions, -2])


def _require_left(
    model: LinearModel, encoders: Encoders, left: Array, position: int, given: Array
) -> None:
    if np.linalg.norm(left) <= NEGLIGIBLE * model.lengths[position]:
        ((name, reason),) = _reasons(model, encoders, [position], given).items()
        raise InputError(f"Column {name!r} is {reason}, so no effect can be estimated.")


def _reasons(
    model: LinearModel, encoders: Encoders, positions: Array | Sequence[int], given: Array
) -> dict[str, str]:
    """How each of the model's columns at `positions` follows from those at `given`."""
    parts = encoders.x, encoders.z, encoders.t, encoders.y
    names = [""] * model.intercepts + [name for encoder in parts for name in encoder.names]
    slopes = np.linalg.lstsq(model.factor[:, given], model.factor[:, positions])[0]
    reasons = {}
    for position, sizes in zip(positions, np.abs(slopes.T) * model.lengths[given], strict=True):
        order = np.argsort(-sizes)
        matter = given[order[sizes[order] > 1e-4 * model.lengths[position]]]
        partners = [repr(names[each]) for each in matter if names[each]][:PARTNERS_SHOWN]
        if partners:
            reasons[names[position]] = f"collinear with {', '.join(partners)}"
        elif model.intercepts or not model.lengths[position]:
            reasons[names[position]] = "constant"
        else:
            reasons[names[position]] = "collinear with the fixed effects"
    return reasons
