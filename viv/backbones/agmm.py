"""AGMM: minimax estimation of a conditional moment model."""

from dataclasses import dataclass

from torch import Tensor

from viv.backbones.game import GameBackbone


@dataclass(kw_only=True, eq=False)
class AGMM(GameBackbone, tag="backbone/agmm"):
    """Dikkala et al. (2020), with a network as adversary. Its penalty is E[f^2], so the value
    of the game is a quarter of the mean square of E[Y - g(T, X) | Z, X]."""

    def _weight(self, residual: Tensor) -> Tensor:
        return residual.new_ones(())
