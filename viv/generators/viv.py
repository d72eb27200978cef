"""VIV: an adversarial variational autoencoder whose latent block Z serves as the instrument."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch.utils.data import TensorDataset

from viv.data.sample import Array, Sample
from viv.errors import InputError
from viv.generators.base import Generator
from viv.generators.heads import column_levels, encode
from viv.generators.viv_module import VIVModule, VIVSettings
from viv.learning.networks import MLP, tensor
from viv.storage import Storable


@dataclass(kw_only=True, eq=False)
class VIV(VIVSettings, Generator, tag="generator/viv"):
    """Li and Yao (2024). After `fit`, `module_` is the LightningModule, a `module_class`.

    The loss is the weighted reconstruction error, plus the distance of each posterior from
    N(0, I), plus a discriminator's judgement of how far the blocks depend on one another. The
    instrument is one draw of Z. That is a function of T plus noise, so it stays confounded.

    latent: the size of each block.
    *_weight: the weights of the loss terms, by default the authors'.
    divergence: squared 2-Wasserstein distance, or the KL divergence of Eq. 7.
    learn_variance: give Gaussian decoders Eq. 9's variances, in place of squared error.
    clip: the limit on the norm of the autoencoder's gradient.
    optimizer: `rmsprop` is the authors', which starts its mean square at 1.
    game: Eq. 11 as the `paper` prints it, or as the `authors` code it.
    z_first: T's decoder starts out reading Z alone. This is not in the paper: C and U see T
        too, and if they carry it first, Z stays pure noise.
    """

    stored = "module_"
    reads = "T (its encoder is trained with X and Y)"
    assumes = "Nothing that would remove confounding: its instrument is the treatment plus noise."
    module_class: ClassVar[type[VIVModule]] = VIVModule

    def dataset(self, y: Any, t: Any, *, x: Any = None) -> TensorDataset:
        """These rows as `module_` reads them, for a DataLoader of your own."""
        sample = self._new_sample(y, t, x, None)
        if isinstance(self.module_, EncodersOnly):
            raise InputError("This VIV was saved in format 1, without its module. Fit it again.")
        return TensorDataset(*map(tensor, self._columns(sample)))

    def latents(self, y: Any, t: Any, *, x: Any = None) -> dict[str, Array]:
        """The posterior means of Z, C, A and U, each of shape (n, latent)."""
        columns = self.dataset(y, t, x=x).tensors
        with self._isolated(), torch.no_grad():
            blocks = self.module_.eval()(*columns)
        return {name: block.double().numpy() for name, block in blocks.items()}

    def _fit(self, sample: Sample) -> None:
        levels = {
            "x": column_levels(sample.x, self.x_.spans.values()),
            "t": column_levels(sample.t[:, None], [slice(1)]),
            "y": column_levels(sample.y[:, None], [slice(1)]),
        }
        settings = self.settings()
        del settings["trainer"], settings["accelerator"]
        self.module_ = self.module_class(levels, **settings)
        self.module_.fit(*self._columns(sample), name="viv", method=self)

    def _columns(self, sample: Sample) -> tuple[Array, Array, Array]:
        x = encode(sample.x, self.x_.spans.values(), self.module_.hparams["levels"]["x"])
        return sample.y[:, None], sample.t[:, None], x

    def _transform(self, sample: Sample) -> Array:
        mean, log_sd = np.split(self.module_.z_encoder.eval().predict(sample.t[:, None]), 2, axis=1)
        # A stream of its own: a user's simulation may well have drawn from default_rng(seed).
        noise = np.random.default_rng([self.seed, 0x564956]).normal(size=mean.shape)
        return mean + np.exp(log_sd) * noise


@dataclass(frozen=True)
class EncodersOnly(Storable, tag="viv encoders"):
    """All that a file of format 1 holds of the module."""

    z_encoder: MLP
    stacked: MLP
