from .auto import Auto
from .autoiv import AutoIV
from .base import Generator
from .giv import GIV
from .identified import IdentifiedGenerator
from .lewbel import Lewbel
from .references import Naive, NoneIV, TrueIV
from .scores import UAS, WAS, ModeIV
from .structural import Structural
from .viv import VIV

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
