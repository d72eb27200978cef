from .agmm import AGMM
from .base import Backbone
from .deepgmm import DeepGMM
from .deepiv import DeepIV
from .dfiv import DFIV
from .dualiv import DualIV
from .ensemble import Ensemble
from .kerneliv import KernelIV
from .linear2sls import Linear2SLS
from .nn2sls import NN2SLS
from .onesiv import OneSIV
from .poly2sls import Poly2SLS

__all__ = [
    "AGMM",
    "DFIV",
    "NN2SLS",
    "Backbone",
    "DeepGMM",
    "DeepIV",
    "DualIV",
    "Ensemble",
    "KernelIV",
    "Linear2SLS",
    "OneSIV",
    "Poly2SLS",
]
