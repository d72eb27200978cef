"""Ways to make an instrument from (Y, T, X)."""

from viv.generators.auto import Auto
from viv.generators.autoiv import AutoIV
from viv.generators.base import Generator, IdentifiedGenerator
from viv.generators.giv import GIV
from viv.generators.lewbel import Lewbel
from viv.generators.references import Naive, NoneIV, TrueIV
from viv.generators.scores import UAS, WAS, ModeIV
from viv.generators.structural import Structural
from viv.generators.viv import VIV

__all__ = [
    "GIV",
    "UAS",
    "VIV",
    "WAS",
    "Auto",
    "AutoIV",
    "Generator",
    "IdentifiedGenerator",
    "Lewbel",
    "ModeIV",
    "Naive",
    "NoneIV",
    "Structural",
    "TrueIV",
]
