"""Samples, and benchmarks with their truth."""

from viv.data.benchmark import Benchmark, Replication, Simulation, Standardized
from viv.data.demands import Demands
from viv.data.designs import Spread
from viv.data.sample import Sample
from viv.data.shapes import Shapes
from viv.data.twins import Twins, TwinsSynthetic

__all__ = [
    "Benchmark",
    "Demands",
    "Replication",
    "Sample",
    "Shapes",
    "Simulation",
    "Spread",
    "Standardized",
    "Twins",
    "TwinsSynthetic",
]
