"""AutoIV: split the covariates into an instrument and confounders by mutual information."""

from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from viv.data.sample import Array, Sample
from viv.generators.base import Generator
from viv.learning.training import Learner, Neural, clear_gradients
from viv.settings import Count, Positive, Share, Weight, Widths


@dataclass(kw_only=True, eq=False)
class AutoIV(Neural, Generator, tag="generator/autoiv"):
    """Yuan et al. (2022). Learns representations Z(X) and C(X).

    Five variational Gaussian networks estimate mutual information (CLUB). The
    representations raise that of Z with T, C with T and C with Y, and lower that of Z with C
    and of Z with Y given T; a two-stage regression of Y through the predicted T calibrates
    them. Departure: one step serves all three losses, each reaching only its own networks.

    latent: the size of each representation.
    bandwidth: of the kernel in T that stands for "given T".
    """

    stored = "network_"
    reads = "X, with weights from T and Y"
    assumes = "Some covariates are valid instruments, and they can be told from the others."
    needs_covariates = True

    widths: Widths = (32,)
    steps: Count = 300
    batch_size: Count = 256
    learning_rate: Positive = 0.01
    holdout: Share = 0.0
    latent: Count = 1
    bandwidth: Positive = 0.3
    independence_weight: Weight = 1.0

    def _fit(self, sample: Sample) -> None:
        learner = Decomposition(self, sample.x.shape[1])
        learner.fit(sample.x, sample.t[:, None], sample.y[:, None], name="autoiv")
        self.network_ = learner.representations

    def _transform(self, sample: Sample) -> Array:
        return self.network_.predict(sample.x)[0]


class Decomposition(Learner):
    settings: AutoIV

    def __init__(self, settings: AutoIV, covariates: int) -> None:
        super().__init__(settings)
        size = settings.latent
        self.representations = settings._network(covariates, size, copies=2)
        self.information = settings._network(size, 2 * size, copies=5)
        self.treatment = settings._network(2 * size, 1)
        self.outcome = settings._network(size + 1, 1)

    def configure_optimizers(self) -> Any:
        rate = self.settings.learning_rate
        main = nn.ModuleList([self.representations, self.treatment, self.outcome])
        return self.adam({main: rate}), self.adam({self.information: 2 * rate})

    def step(self, *batch: Tensor) -> Tensor:
        x, t, y = batch
        raw = self.representations(x)
        z, c = (raw - raw.mean(1, keepdim=True)) / (raw.std(1, keepdim=True) + 1e-6)
        t_wide, y_wide = t.expand_as(z), y.expand_as(z)
        targets = torch.stack([t_wide, t_wide, y_wide, c, y_wide])
        mean, log_variance = self.information(torch.stack([z, c, c, z, z])).chunk(2, -1)
        log_variance = log_variance.tanh()
        precision = (-log_variance).exp()
        misfit = ((targets - mean).square() * precision + log_variance).mean((1, 2)).sum()

        bounds = self.bounds(mean, precision, targets, t)
        predicted = self.treatment(torch.cat([z, c], 1))
        two_stage = F.mse_loss(predicted, t) + F.mse_loss(
            self.outcome(torch.cat([predicted, c], 1)), y
        )
        loss = two_stage - bounds[:3].sum() + self.settings.independence_weight * bounds[3:].sum()

        main, information = self.optimizer
        misfit.backward(inputs=list(self.information.parameters()), retain_graph=True)
        loss.backward(inputs=[p for group in main.param_groups for p in group["params"]])
        for optimizer in (main, information):
            optimizer.step()
            clear_gradients(optimizer)
        self.watch(information_loss=misfit, two_stage=two_stage)
        return loss

    def bounds(self, mean: Tensor, precision: Tensor, targets: Tensor, t: Tensor) -> Tensor:
        """Log-likelihood of matched pairs less that of mismatched ones, for each of the five.

        The last draws its mismatched pairs from rows with a similar treatment.
        """
        powers = torch.cat([targets, targets.square()], -1)
        near = (-0.5 * ((t - t.T) / self.settings.bandwidth).square()).clamp(min=-30).softmax(1)
        overall = powers[:4].mean(1, keepdim=True).expand(-1, len(t), -1)
        first, second = (torch.cat([overall, (near @ powers[4])[None]]) - powers).chunk(2, -1)
        return (0.5 * precision * (second - 2 * mean * first)).mean((1, 2))
