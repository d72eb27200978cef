"""OneSIV: both stages trained at once."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from viv.backbones.network import NetworkBackbone
from viv.backbones.screening import Bends
from viv.data.sample import Sample
from viv.learning.networks import MLP
from viv.learning.training import Learner
from viv.settings import Count, Positive


@dataclass(kw_only=True, eq=False)
class OneSIV(NetworkBackbone, tag="backbone/onesiv"):
    """One-stage deep IV (Lin et al. 2019).

    Minimises MSE(T, h(Z, X)) + outcome_weight * MSE(Y, g(h(Z, X), X)) over both networks, so
    the outcome helps to shape the first stage. Like NN2SLS it plugs in the predicted T, which
    smooths an effect that is nonlinear in T.
    """

    steps: Count = 650
    outcome_weight: Positive = 0.002

    def _fit(self, sample: Sample) -> None:
        bends = Bends.of(sample, self)
        first = self._exogenous(sample, bent=bends.zx)
        learner = Joint(self, first, self._new_response(sample, bent=bends.tx), self.outcome_weight)
        learner.fit(sample.zx, sample.x, sample.t[:, None], sample.y[:, None], name="joint")


class Joint(Learner):
    def __init__(self, settings: OneSIV, first: MLP, second: MLP, weight: float) -> None:
        super().__init__(settings)
        self.first, self.second, self.weight = first, second, weight

    def errors(self, zx: Tensor, x: Tensor, t: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        predicted = self.first(zx)
        return F.mse_loss(predicted, t), F.mse_loss(self.second(torch.cat([predicted, x], 1)), y)

    def loss(self, *batch: Tensor) -> Tensor:
        treatment, outcome = self.errors(*batch)
        return treatment.add(outcome, alpha=self.weight)

    def score(self, *held_out: Tensor) -> dict[str, Tensor]:
        treatment, outcome = self.errors(*held_out)
        return {"loss": treatment + outcome, "treatment": treatment, "outcome": outcome}
