"""VIV: an adversarial variational autoencoder whose latent block Z serves as the instrument."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from viv.data.sample import Array, Sample
from viv.generators.base import Generator
from viv.generators.heads import Heads
from viv.learning.training import Learner, Neural, clear_gradients
from viv.settings import Count, Positive, Weight

BLOCKS = "ZCAU"
ENCODER_INPUTS = ("t", "xty", "xy", "ty")
DECODER_INPUTS = {"x": "CA", "t": "ZCU", "y": "ACUt"}


@dataclass(kw_only=True, eq=False)
class VIV(Neural, Generator, tag="generator/viv"):
    """Li and Yao (2024), Eqs. 4-11.

    Encoders q(Z|T), q(C|X,T,Y), q(A|X,Y) and q(U|T,Y); decoders p(X|C,A), p(T|Z,C,U) and
    p(Y|A,C,U,T). The loss is the weighted reconstruction error, plus the distance of each
    posterior from N(0, I), plus the total correlation between the blocks as a discriminator
    estimates it. (Eq. 7 prints the distances with the wrong sign.) The instrument is one
    draw of Z. That is a function of T plus noise, so it stays confounded.

    latent: the size of each block.
    *_weight: the weights of the loss terms, by default the authors'.
    divergence: squared 2-Wasserstein distance, or the KL divergence of Eq. 7.
    learn_variance: give Gaussian decoders Eq. 9's variances, in place of squared error.
    clip: the limit on the norm of the autoencoder's gradient.
    optimizer: `rmsprop` is the authors', which starts its mean square at 1.
    """

    stored = "encoders_"
    reads = "T (its encoder is trained with X and Y)"
    assumes = "No identifying assumption: Z is T plus noise, and inherits T's confounding."

    steps: Count = 800
    batch_size: Count = 128
    learning_rate: Positive = 0.015
    weight_decay: Weight = 0.0
    latent: Count = 2
    x_weight: Weight = 10.0
    t_weight: Weight = 1.0
    y_weight: Weight = 10.0
    prior_weight: Weight = 0.1
    adversarial_weight: Weight = 0.1
    divergence: Literal["wasserstein", "kl"] = "wasserstein"
    learn_variance: bool = False
    clip: Positive = 0.1
    discriminator_rate: Positive = 0.003
    optimizer: Literal["adam", "rmsprop"] = "adam"

    def _fit(self, sample: Sample) -> None:
        heads = Heads(sample, self.x_.spans, self.learn_variance)
        targets = heads.targets(sample)
        observed = np.column_stack([sample.t, sample.y, heads.covariates(targets)])
        learner = Autoencoder(self, observed.shape[1] - 2, heads)
        learner.fit(observed, targets, name="viv")
        self.encoders_ = learner.encoders

    def _transform(self, sample: Sample) -> Array:
        inputs = np.zeros((len(sample), self.encoders_.options["sizes"][0]), np.float32)
        inputs[:, 0] = sample.t
        mean, log_sd = np.split(self.encoders_.predict(inputs)[0], 2, axis=1)
        # A stream of its own: a user's simulation may well have drawn from default_rng(seed).
        noise = np.random.default_rng([self.seed, 0x564956]).normal(size=mean.shape)
        return mean + np.exp(log_sd) * noise


def permute_blocks(latents: Tensor) -> Tensor:
    """Shuffle the rows of each block on its own: (blocks, n, size) -> the same shape."""
    order = torch.rand(latents.shape[:2], device=latents.device).argsort(1)
    return latents.gather(1, order[..., None].expand_as(latents))


def _side_by_side(latents: Tensor) -> Tensor:
    return latents.transpose(0, 1).flatten(1)


def _masks(readers: Any, columns: str) -> Tensor:
    """For each stacked network, 1 at the input columns that it may read."""
    return torch.tensor([[[float(column in reads) for column in columns]] for reads in readers])


class Autoencoder(Learner):
    """Alternates a min step of the autoencoder with a max step of the discriminator."""

    settings: VIV
    encoder_masks: Tensor
    decoder_masks: Tensor

    def __init__(self, settings: VIV, covariates: int, heads: Heads) -> None:
        super().__init__(settings)
        latents = "".join(block * settings.latent for block in BLOCKS)
        self.heads = heads
        self.encoders = settings._network(2 + covariates, 2 * settings.latent, copies=len(BLOCKS))
        self.decoders = settings._network(len(latents) + 1, heads.width, copies=len(DECODER_INPUTS))
        # C and U see T too. If they carry it first, Z stays pure noise; so T's decoder starts
        # out reading Z alone.
        self.decoders.layers[0][0].data[1, settings.latent :] = 0
        self.discriminator = settings._network(len(latents), 2, skip=False)
        self.register_buffer(
            "encoder_masks", _masks(ENCODER_INPUTS, "ty" + "x" * covariates), persistent=False
        )
        self.register_buffer(
            "decoder_masks", _masks(DECODER_INPUTS.values(), latents + "t"), persistent=False
        )
        self.vae_parameters = [*self.encoders.parameters(), *self.decoders.parameters()]

    def configure_optimizers(self) -> Any:
        settings = self.settings
        vae = nn.ModuleList([self.encoders, self.decoders])
        players = (vae, settings.learning_rate), (self.discriminator, settings.discriminator_rate)
        if settings.optimizer == "adam":
            return [self.adam({module: rate}) for module, rate in players]
        return [_rmsprop(module, rate) for module, rate in players]

    def terms(self, observed: Tensor, targets: Tensor) -> tuple[dict[str, Tensor], Tensor]:
        """The loss with its unweighted terms, and the latents that were drawn."""
        settings = self.settings
        mean, log_sd = self.encoders(observed * self.encoder_masks).chunk(2, -1)
        sd = log_sd.exp()
        latents = mean.addcmul(sd, torch.randn_like(sd))
        joint = _side_by_side(latents)
        x, t, y = self.heads(
            self.decoders(torch.cat([joint, observed[:, :1]], 1) * self.decoder_masks), targets
        )
        if settings.divergence == "kl":
            distance = 0.5 * (mean.square() + sd.square() - 1) - log_sd
        else:
            distance = mean.square() + (sd - 1).square()
        prior = distance.sum() / len(observed)
        real, permuted = self.discriminator(joint).mean(0)
        terms = {"x": x, "t": t, "y": y, "prior": prior, "adversarial": real - permuted}
        weights = joint.new_tensor([getattr(settings, f"{name}_weight") for name in terms])
        return terms | {"loss": weights @ torch.stack(list(terms.values()))}, latents

    def min_step(self, *batch: Tensor) -> tuple[Tensor, Tensor]:
        terms, latents = self.terms(*batch)
        self.manual_backward(terms["loss"], inputs=self.vae_parameters)
        nn.utils.clip_grad_norm_(self.vae_parameters, self.settings.clip, foreach=True)
        optimizer = self.trainer.optimizers[0]
        optimizer.step()
        clear_gradients(optimizer)
        return terms["loss"], latents.detach()

    def max_step(self, latents: Tensor) -> None:
        """Tell real rows (class 0, weight 0.5) from block-wise permuted ones (class 1)."""
        both = torch.cat([latents, permute_blocks(latents)], 1)
        real, permuted = F.log_softmax(self.discriminator(_side_by_side(both)), 1).chunk(2)
        loss = -(0.5 * real[:, 0] + permuted[:, 1]).mean()
        self.watch(discriminator=self.descend(self.trainer.optimizers[1], loss))

    def step(self, *batch: Tensor) -> Tensor:
        loss, latents = self.min_step(*batch)
        self.max_step(latents)
        return loss

    def score(self, *held_out: Tensor) -> dict[str, Tensor]:
        return self.terms(*held_out)[0]


def _rmsprop(module: nn.Module, rate: float) -> torch.optim.RMSprop:
    """TensorFlow 1's form. With gradients clipped to 0.1, its start at 1 is a long warm-up."""
    optimizer = torch.optim.RMSprop(module.parameters(), rate, alpha=0.97, foreach=True)
    for parameter in module.parameters():
        optimizer.state[parameter] = {
            "step": torch.zeros(()),
            "square_avg": torch.ones_like(parameter),
        }
    return optimizer
