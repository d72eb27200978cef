"""Run Tables 1 and 2, and write the report. Further arguments are Hydra overrides."""

import sys

from viv.data import Twins
from viv.errors import InputError
from viv.pipeline.cli import main
from viv.reporting.tables import BACKBONES, PAPER_GENERATORS

if __name__ == "__main__":
    datasets = "demands,twins"
    try:
        Twins().load()
    except InputError as error:
        print(f"Table 2 will not be run. {error}", flush=True)
        datasets = "demands"
    grid = {
        "dataset": datasets,
        "generator": ",".join([*PAPER_GENERATORS, "naive", "lewbel", "structural"]),
        "backbone": ",".join(BACKBONES),
        "seed": "range(10)",
    }
    grid |= dict(argument.split("=", 1) for argument in sys.argv[1:])
    main(["-m", *(f"{key}={value}" for key, value in grid.items())])
