"""Hydra loads plugins only from the `hydra_plugins` namespace, so the sweeper gets a name here."""

from viv.pipeline.sweeper import CellSweeper


class Sweeper(CellSweeper):
    pass
