"""Estimators of the structural function g(T, X), given instruments."""

from viv.backbones.agmm import AGMM
from viv.backbones.base import Backbone
from viv.backbones.deepgmm import DeepGMM
from viv.backbones.deepiv import DeepIV
from viv.backbones.dfiv import DFIV
from viv.backbones.dualiv import DualIV
from viv.backbones.kerneliv import KernelIV
from viv.backbones.linear2sls import Linear2SLS
from viv.backbones.nn2sls import NN2SLS
from viv.backbones.onesiv import OneSIV
from viv.backbones.poly2sls import Poly2SLS

__all__ = [
    "AGMM",
    "DFIV",
    "NN2SLS",
    "Backbone",
    "DeepGMM",
    "DeepIV",
    "DualIV",
    "KernelIV",
    "Linear2SLS",
    "OneSIV",
    "Poly2SLS",
]
