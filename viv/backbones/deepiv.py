"""DeepIV: learn the treatment's distribution, then integrate the response over it."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from viv.backbones.network import NetworkBackbone
from viv.backbones.screening import Bends
from viv.data.sample import Array, Sample
from viv.learning.networks import tensor
from viv.learning.training import Regression
from viv.settings import Count, Positive
from viv.stats.least_squares import residualize

MAX_LEVELS = 10
MIN_SD = 0.01
# Numerical: the share of T's variance that is left if it is its own instrument.
EXACT = 1e-12


@dataclass(kw_only=True, eq=False)
class DeepIV(NetworkBackbone, tag="backbone/deepiv"):
    """Hartford et al. (2017): minimise the mean of (Y - E[g(T, X) | Z, X])^2.

    The first stage is a Gaussian mixture network, or a classifier for a treatment with at
    most ten values. If Z is T itself, there is nothing to integrate over, and the second stage
    is a plain regression.

    loss: `unbiased` multiplies the residuals at two independent draws of T. `upper_bound`
        averages their squares, as the VIV authors do, which flattens the effect.
    first_stage: length of the first stage's training, relative to the second's.
    """

    batch_size: Count = 256
    steps: Count = 950
    components: Count = 3
    loss: Literal["unbiased", "upper_bound"] = "unbiased"
    first_stage: Positive = 0.25

    def _fit(self, sample: Sample) -> None:
        bends = Bends.of(sample, self)
        if residualize(sample.t, sample.z).var() <= EXACT * sample.t.var():
            regression = Regression(self, self._new_response(sample, bent=bends.tx))
            regression.fit(sample.tx, sample.y[:, None], name="stage2")
            return
        mixture = self._treatment_mixture(sample, bends)
        learner = Response(self, self._new_response(sample, bent=bends.tx))
        learner.fit(mixture, sample.x, sample.y, name="stage2")

    def _treatment_mixture(self, sample: Sample, bends: Bends) -> Array:
        """Cumulative weight, mean and sd of each component at each row: (n, 3, components)."""
        zx = sample.zx
        levels, codes = np.unique(sample.t, return_inverse=True)
        if len(levels) <= MAX_LEVELS:
            network = self._exogenous(sample, len(levels), bent=bends.zx)
            Classifier(self, network).fit(zx, codes, name="stage1", length=self.first_stage)
            logits = tensor(network.predict(zx))
            mean, sd = tensor(levels).expand_as(logits), torch.zeros_like(logits)
        else:
            network = self._exogenous(sample, 3 * self.components + 1, bent=bends.zx)
            Mixture(self, network).fit(
                zx, sample.t[:, None], name="stage1", length=self.first_stage
            )
            logits, mean, sd = _components(tensor(network.predict(zx)))
        return torch.stack([logits.softmax(1).cumsum(1), mean, sd], 1).numpy()


def _components(output: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The components share one location, so that each need not learn the mean anew."""
    count = output.shape[1] // 3
    location, logits, offset, log_sd = output.split([1, count, count, count], 1)
    return logits, location.add(offset, alpha=0.3), F.softplus(log_sd) + MIN_SD


class Classifier(Regression):
    def loss(self, *batch: Tensor) -> Tensor:
        zx, codes = batch
        return F.cross_entropy(self.network(zx), codes.long())


class Mixture(Regression):
    def loss(self, *batch: Tensor) -> Tensor:
        zx, t = batch
        logits, mean, sd = _components(self.network(zx))
        log_density = logits.log_softmax(1).sub(((t - mean) / sd).square(), alpha=0.5) - sd.log()
        return -log_density.logsumexp(1).mean()


class Response(Regression):
    settings: DeepIV

    def residuals(self, batch: tuple[Tensor, ...], draws: int) -> Tensor:
        """Y - g at independent draws of the treatment: (draws, n)."""
        mixture, x, y = batch
        weight, mean, sd = mixture.permute(1, 2, 0)
        pick = (torch.rand(draws, 1, len(y), device=y.device) > weight[:-1]).sum(1)
        t = torch.addcmul(
            mean.gather(0, pick), sd.gather(0, pick), torch.randn(pick.shape, device=y.device)
        )
        inputs = torch.cat([t[..., None], x.expand(draws, -1, -1)], 2).flatten(0, 1)
        return y - self.network(inputs).view(draws, -1)

    def loss(self, *batch: Tensor) -> Tensor:
        residual = self.residuals(batch, draws=2)
        return (
            residual * residual.detach().flip(0)
            if self.settings.loss == "unbiased"
            else residual.square()
        ).mean()

    def score(self, *held_out: Tensor) -> dict[str, Tensor]:
        """The unbiased loss from eight draws, on the CPU the same ones at every round."""
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            residual = self.residuals(held_out, draws=8)
        return {"loss": (residual.mean(0).square() - residual.var(0) / 8).mean()}
