"""Write tests/fixtures/formatN.viv for the current format version, if it does not exist yet.

The file holds a result and every estimator, with their outputs. Never write an old one again.
"""

import sys
from dataclasses import fields
from importlib import import_module
from pathlib import Path

import viv
from viv.storage import FORMAT_VERSION

TESTS = Path(__file__).parents[1] / "tests"
SMALL = {"widths": (4,), "landmarks": 10, "degrees": (2,)}

if __name__ == "__main__":
    if (path := TESTS / "fixtures" / f"format{FORMAT_VERSION}.viv").exists():
        sys.exit(f"{path} exists.")
    sys.path.insert(0, str(TESTS))
    methods = import_module("methods")
    old, new = methods.example(), methods.example(rows=20, seed=101)
    models = [
        methods.fit(cls, old, **{f.name: SMALL[f.name] for f in fields(cls) if f.name in SMALL})
        for cls in methods.METHODS
    ]
    result = viv.estimate(
        old["x"].assign(y=old["y"], t=old["t"]),
        outcome="y",
        treatment="t",
        covariates=list(old["x"]),
        absorb=["kind"],
    )
    estimators = [(model, methods.output(model, new)) for model in models]
    methods.Fixture(result, result.predict(new["x"].assign(t=new["t"])), estimators).save(path)
