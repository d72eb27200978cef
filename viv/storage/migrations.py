"""From the records of older formats to today's. A migration sees plain values, never a class."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from viv.storage.archive import FORMAT_VERSION, Record, map_records

Fields = dict[str, Any]


def migrate(record: Record, version: int) -> Record:
    for older in range(version, FORMAT_VERSION):
        record = _inside_out(record, STEPS[older])
    return record


def _inside_out(record: Record, step: Callable[[Record], Record]) -> Record:
    fields = map_records(record.fields, lambda inner: _inside_out(inner, step))
    return step(Record(record.tag, fields))


# Version 1 named each record after its class.

GENERATORS_1 = "Auto AutoIV GIV Lewbel ModeIV Naive NoneIV Structural TrueIV UAS VIV WAS"
BACKBONES_1 = "AGMM DFIV DeepGMM DeepIV DualIV KernelIV Linear2SLS NN2SLS OneSIV Poly2SLS"
TAGS_1 = {
    **{f"viv.{name}": f"generator/{name.lower()}" for name in GENERATORS_1.split()},
    **{f"viv.{name}": f"backbone/{name.lower()}" for name in BACKBONES_1.split()},
    "viv.Answer": "estimate",
    "viv.Check": "check",
    "viv.Column": "column",
    "viv.Design": "structural bases",
    "viv.Encoder": "encoder",
    "viv.MLP": "network",
    "viv.Nystrom": "kernel features",
    "viv.Orthonormal": "rotation",
    "viv.Polynomial": "polynomial features",
    "viv.Response": "outcome model",
    "viv.Result": "result",
    "viv.Roles": "roles",
    "viv.Summarizer": "summarizer",
}
NETWORK_SETTINGS_1 = (
    "seed widths activation init dropout skip steps epochs batch_size learning_rate schedule "
    "weight_decay l2 averaging holdout accelerator trainer sparsity max_rows fitted_ curves_"
)


def _from_version_1(record: Record) -> Record:
    tag, fields = TAGS_1.get(record.tag, record.tag), dict(record.fields)
    fields |= {name: value for name, value in _new_settings_1(fields).items() if name not in fields}
    if fields.get("fitted_") is False:  # what a failed fit left behind
        fields = {name: value for name, value in fields.items() if not name.endswith("_")}
    elif tag == "encoder" and "mean_" in fields:
        fields["kept_"] = np.ones(len(fields["mean_"]), bool)
    elif tag == "check":
        fields["cause"] = "misfit" if fields.pop("verdict") == "rejected" else "ambiguous"
        fields["threshold"] = ""
    elif tag == "outcome model":
        fields = _outcome_model_1(**fields)
    elif tag == "result":
        fields = _result_1(fields)
    elif "encoders_" in fields and "discriminator_rate" in fields:
        fields["module_"] = _viv_encoders_1(fields.pop("encoders_"))
    elif "mixture_" in fields and "cubics_" in fields:
        parts = dict(zip(("slopes", "variance", "share"), fields.pop("mixture_"), strict=True))
        fields["sources_"] = Record("giv sources", parts | {"regions": []})
    elif "attempts_" in fields:  # an identified generator, or a user's subclass of one
        fields = _identified_generator_1(fields)
    return Record(tag, fields)


def _new_settings_1(fields: Fields) -> Fields:
    """Each with the value that describes the old fit. A method is known by a setting of its own,
    so that users' subclasses are found too."""
    by_mark: dict[str, Fields] = {
        "accelerator": {"trainer": {}},
        "discriminator_rate": {"game": "authors", "z_first": True},
        "critic_widths": {"critic_penalty": 1.0, "last_activation": None},
        "dual_inputs": {"ridge": None},
        "groups": {"rounds": 0, "shared": True, "indicators": True},
    }
    marked = [new for mark, new in by_mark.items() if mark in fields and "standardize" in fields]
    return {name: value for new in marked for name, value in new.items()}


def _viv_encoders_1(stacked: Record) -> Record:
    """The four encoders were one stack. Z's was the first, and read only the first column."""
    options = stacked.fields["options"]
    weights = {name: value[0] for name, value in stacked.fields["weights"].items()}
    weights |= {name: weights[name][:1] for name in ("weight0", "linear") if name in weights}
    alone = options | {"copies": None, "sizes": [1, *options["sizes"][1:]]}
    z_encoder = Record("network", {"options": alone, "weights": weights})
    return Record("viv encoders", {"z_encoder": z_encoder, "stacked": stacked})


def _identified_generator_1(fields: Fields) -> Fields:
    """The fitted model moves into an estimator, and each attempt becomes an estimate."""
    answer = fields.pop("answer_").fields
    no_figures = answer | {"effect": np.nan, "interval": (-np.inf, np.inf)}
    attempts = fields.pop("attempts_")
    fields["estimates_"] = [
        Record(
            "estimate",
            (answer if method == list(attempts)[-1] else no_figures)
            | {"method": method, "assumes": "", "checks": checks}
            | {"standard_error": np.nan, "robust_set": []}
            | {"coefficients": None, "rehearsal": None},
        )
        for method, checks in attempts.items()
    ]
    if "design_" in fields:
        fields["bases_"] = fields.pop("design_")
        moved = "summarizer_ bases_ y_unit_ confounding_ confounding_interval_ g_ sd_u_"
        _move_to_estimator_1(fields, "estimator/structural", "components", moved)
    elif "regressions_" in fields:
        moved = "named_ summarizer_ nonlinear_ regressions_ centre_ effect_ spread_ weight_"
        _move_to_estimator_1(fields, "estimator/lewbel", "columns products", moved)
    return fields


def _move_to_estimator_1(fields: Fields, tag: str, settings: str, moved: str) -> None:
    inner = {name: fields[name] for name in f"{NETWORK_SETTINGS_1} {settings}".split()}
    inner |= {name: fields.pop(name) for name in moved.split()}
    fields["model_"] = Record(tag, inner | {"estimate_": fields["estimates_"][0]})


def _outcome_model_1(backbone: Record, correction: Record | None) -> Fields:
    """Categories are now encoded ahead of the backbone, and the correction is plain slopes."""
    own = backbone.fields["x_"]
    intercept, slopes = 0.0, np.zeros(1 + len(own.fields["mean_"]))
    if correction is not None:
        y, t = correction.fields["y_"].fields, correction.fields["t_"].fields
        slopes = correction.fields["slopes_"] * y["scale_"][0]
        slopes[0] /= t["scale_"][0]
        intercept = y["mean_"][0] + y["scale_"][0] * correction.fields["intercept_"]
        intercept -= slopes[0] * t["mean_"][0]
    numbers = [
        Record("column", {"name": f"covariates[{i}]", "levels": None})
        for i in range(len(slopes) - 1)
    ]
    numeric = Record("encoder", own.fields | {"columns_": numbers, "named_": False})
    return {
        "backbone": Record(backbone.tag, backbone.fields | {"x_": numeric}),
        "covariates": own if correction is None else correction.fields["x_"],
        "intercept": intercept,
        "slopes": slopes,
        "group_effects": {},
        "unused": {},
    }


def _result_1(fields: Fields) -> Fields:
    """The headline is the one known estimate. Coefficients were not stored, so there are none."""
    roles = dict(fields["roles"].fields)
    reading = {name: roles.pop(name) for name in ("decimal", "encoding", "sheet")} | {
        "missing": None
    }
    roles |= {"absorb": (), "weights": None}
    roles["cluster"] = () if roles["cluster"] is None else (roles["cluster"],)
    curve = fields.pop("dose_response").assign(low=-np.inf, high=np.inf)
    response = {"model": fields["response"], "curve": curve, "groups": {}}
    dropped = fields.pop("rows_dropped")
    headline = fields["method"], "", fields["effect"], *fields["interval"], fields["verdict"]
    return fields | {
        "roles": Record("roles", roles),
        "reading": Record("reading", reading),
        "response": Record("response", response),
        "estimates": pd.DataFrame(
            [] if fields["method"] == "none" else [headline],
            columns=["method", "assumes", "effect", "low", "high", "status"],
        ),
        "coefficients": pd.DataFrame(columns=["equation", "term", "estimate", "error", "p_value"]),
        "rehearsal": pd.DataFrame(columns=["covariate", "share_removed", "low", "high", "result"]),
        "checks": fields["checks"].assign(threshold=""),
        "origin": {},
        "robustness": None,
        "absorbed": {},
        "columns": pd.DataFrame(columns=["column", "read_as", "missing"]),
        "dropped_columns": {},
        "dropped_rows": {"missing values": dropped} if dropped else {},
    }


STEPS = {1: _from_version_1}
