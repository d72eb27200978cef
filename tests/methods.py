"""Every method behind one interface, with short training."""

from contextlib import nullcontext
from dataclasses import dataclass, fields
from inspect import isabstract
from unittest.mock import patch

import numpy as np
import pandas as pd

from viv import backbones, generators
from viv.storage import Storable

METHODS = [
    cls
    for module in (generators, backbones)
    for name in module.__all__
    if not isabstract(cls := getattr(module, name))
]


@dataclass
class Fixture(Storable):
    """What a file in fixtures/ holds."""

    result: object
    predictions: object
    estimators: list


def example(rows=800, seed=100):
    rng = np.random.default_rng(seed)
    x = pd.DataFrame(
        {
            "size": rng.normal(size=rows),
            "age": rng.normal(size=rows),
            "kind": rng.choice(list("abc"), rows),
        }
    )
    z, hidden = rng.normal(size=(2, rows))
    t = np.exp(0.8 * x["size"].to_numpy()) * z + hidden
    y = 2 * t + x["age"].to_numpy() + (x["kind"] == "b").to_numpy() + hidden + rng.normal(size=rows)
    return {"y": y, "t": t, "x": x, "z": z}


def make(cls, **settings):
    short = {"steps": 40} if "steps" in {field.name for field in fields(cls)} else {}
    return cls(**short | settings)


def unvetted():
    return patch("viv.generators.adapter.vetted", lambda model, _: model.estimate_)


def fit(cls, data, **settings):
    """Auto's training cannot be shortened, so it goes without the refits that vet an answer."""
    model = make(cls, **settings)
    with unvetted() if cls is generators.Auto else nullcontext():
        return model.fit(data["y"], data["t"], x=data["x"], **_instrument(model, data))


def output(model, data):
    if isinstance(model, backbones.Backbone):
        return model.predict(data["t"], x=data["x"])
    return model.transform(data["y"], data["t"], x=data["x"], **_instrument(model, data))


def _instrument(model, data):
    return {"z": data["z"]} if getattr(model, "needs_instrument", True) else {}
