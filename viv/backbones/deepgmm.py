"""DeepGMM: the optimally weighted method of moments as a game."""

from dataclasses import dataclass

from torch import Tensor

from viv.backbones.game import GameBackbone


@dataclass(kw_only=True, eq=False)
class DeepGMM(GameBackbone, tag="backbone/deepgmm"):
    """Bennett, Kallus and Schnabel (2019). The critic's penalty is E[f^2 r^2] / 4, where r is
    the current residual, which weights the moments efficiently.

    Departure: held-out moments use fixed test functions, not the critics met in training.
    """

    def _weight(self, residual: Tensor) -> Tensor:
        return 0.25 * residual.square()
