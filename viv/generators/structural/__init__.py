"""The structural generator: the treatment with the confounder taken out."""

from viv.generators.structural.generator import Structural

__all__ = ["Structural"]
