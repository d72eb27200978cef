"""VIV's networks and their training, as Eqs. 4-11 of Li and Yao (2024)."""

from dataclasses import dataclass, fields
from typing import Any, Literal, Self, cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from viv.generators.heads import Heads
from viv.learning.training import Learner, Neural, clear_gradients
from viv.settings import Count, Positive, Weight
from viv.storage import Storable

Blocks = dict[str, Tensor]


@dataclass(kw_only=True, eq=False)
class VIVSettings(Neural):
    """`viv.generators.VIV` describes these."""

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
    game: Literal["paper", "authors"] = "paper"
    z_first: bool = True


class VIVModule(Learner, Storable, tag="viv module"):
    """The adversarial autoencoder. A batch is (y, t, x), as `VIV.dataset` gives it.

    levels: for `x`, `t` and `y`, the values of each discrete column.
    settings: VIV's, and any of a subclass, which it finds in `hparams`.
    """

    stepwise = True
    stored = "hparams weights"
    settings: VIVSettings

    def __init__(self, levels: dict[str, list[list[float]]], **settings: Any) -> None:
        own = {field.name for field in fields(VIVSettings)} & settings.keys()
        super().__init__(VIVSettings(**{name: settings[name] for name in own}))
        self.save_hyperparameters({"levels": levels} | settings, logger=False)
        self.heads = {name: Heads(levels[name], self.settings.learn_variance) for name in "xty"}
        network, latent = self.settings._network, self.settings.latent
        covariates = sum(self.heads["x"].inputs)

        # Eq. 8: the mean and the log sd of each block.
        self.z_encoder = network(1, 2 * latent)
        self.c_encoder = network(covariates + 2, 2 * latent)
        self.a_encoder = network(covariates + 1, 2 * latent)
        self.u_encoder = network(2, 2 * latent)
        # Eq. 9
        self.x_decoder = network(2 * latent, sum(self.heads["x"].outputs))
        self.t_decoder = network(3 * latent, sum(self.heads["t"].outputs))
        self.y_decoder = network(3 * latent + 1, sum(self.heads["y"].outputs))
        # Eq. 11: the logit of D, the probability that a row was permuted.
        self.discriminator = network(4 * latent, 1, skip=False)

        if self.settings.z_first:
            self.t_decoder.layers[0][0].data[latent:] = 0

    def posteriors(self, y: Tensor, t: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
        """Eq. 6: the means and the log sds of Z, C, A and U, each of shape (4, n, latent)."""
        blocks = (
            self.z_encoder(t),
            self.c_encoder(torch.cat([x, t, y], 1)),
            self.a_encoder(torch.cat([x, y], 1)),
            self.u_encoder(torch.cat([t, y], 1)),
        )
        mean, log_sd = torch.stack(blocks).chunk(2, -1)
        return mean, log_sd

    def forward(self, y: Tensor, t: Tensor, x: Tensor) -> Blocks:
        """The posterior mean of each block."""
        return dict(zip("ZCAU", self.posteriors(y, t, x)[0], strict=True))

    def reconstruction(self, latents: Tensor, y: Tensor, t: Tensor, x: Tensor) -> Blocks:
        """Eqs. 5 and 7: minus the log-likelihood of X, of T and of Y."""
        z, c, a, u = latents
        return {
            "x": self.heads["x"].loss(self.x_decoder(torch.cat([c, a], 1)), x),
            "t": self.heads["t"].loss(self.t_decoder(torch.cat([z, c, u], 1)), t),
            "y": self.heads["y"].loss(self.y_decoder(torch.cat([a, c, u, t], 1)), y),
        }

    def prior_distance(self, mean: Tensor, log_sd: Tensor) -> Tensor:
        """The last four terms of Eq. 7, which prints them with the wrong sign."""
        if self.settings.divergence == "kl":
            distance = 0.5 * (mean.square() + (2 * log_sd).exp() - 1) - log_sd
        else:
            distance = mean.square() + log_sd.expm1().square()
        return distance.sum() / mean.shape[1]

    def adversarial_loss(self, latents: Tensor) -> Tensor:
        """The part of Eq. 11 that the encoders move, log(1 - D). The authors' code subtracts
        log D, which makes it an estimate of the total correlation."""
        logit = self.discriminator(_side_by_side(latents))
        return (F.logsigmoid(-logit) if self.settings.game == "paper" else -logit).mean()

    def discriminator_loss(self, latents: Tensor) -> Tensor:
        """Minus Eq. 11. The authors' code gives the real rows half the weight."""
        both = torch.cat([latents, permute_blocks(latents)], 1)
        real, permuted = self.discriminator(_side_by_side(both)).chunk(2)
        weight = 1.0 if self.settings.game == "paper" else 0.5
        return -(F.logsigmoid(permuted) + weight * F.logsigmoid(-real)).mean()

    def terms(self, y: Tensor, t: Tensor, x: Tensor) -> tuple[Blocks, Tensor]:
        """Eq. 4's `loss` beside its unweighted terms, and the latents that were drawn."""
        mean, log_sd = self.posteriors(y, t, x)
        latents = mean.addcmul(log_sd.exp(), torch.randn_like(mean))
        terms = self.reconstruction(latents, y, t, x)
        terms["prior"] = self.prior_distance(mean, log_sd)
        terms["adversarial"] = self.adversarial_loss(latents)
        weights = y.new_tensor([getattr(self.settings, f"{name}_weight") for name in terms])
        return terms | {"loss": (weights * torch.stack(list(terms.values()))).sum()}, latents

    def training_step(self, batch: list[Tensor], batch_idx: int) -> Tensor:
        """Eq. 4: a min step of the autoencoder, then a max step of the discriminator."""
        autoencoder, discriminator = cast(list[Any], self.optimizers())

        terms, latents = self.terms(*batch)
        self.manual_backward(terms["loss"], inputs=_parameters(autoencoder))
        self.clip_gradients(autoencoder, self.settings.clip, "norm")
        autoencoder.step()
        clear_gradients(autoencoder)

        misjudged = self.discriminator_loss(latents.detach())
        self.manual_backward(misjudged)
        discriminator.step()
        clear_gradients(discriminator)

        self.watch(discriminator=misjudged)
        # Logging takes a third of a step, so it is done only as often as a logger listens.
        every = 2 * cast(Any, self.trainer).log_every_n_steps
        if self.is_observed and (batch_idx == 0 or self.global_step % every == 0):
            self.log("train_loss", terms["loss"], prog_bar=True)
            self.log("discriminator", misjudged)
        return terms["loss"].detach()

    def score(self, *held_out: Tensor) -> Blocks:
        return self.terms(*held_out)[0]

    def configure_optimizers(self) -> Any:
        settings = self.settings
        others = nn.ModuleList(each for each in self.children() if each is not self.discriminator)
        rates = (others, settings.learning_rate), (self.discriminator, settings.discriminator_rate)
        if settings.optimizer == "adam":
            return [self.adam({module: rate}) for module, rate in rates]
        return [_rmsprop(module, rate) for module, rate in rates]

    def state(self) -> dict[str, Any]:
        weights = {name: value.cpu().numpy() for name, value in self.state_dict().items()}
        return {"hparams": dict(self.hparams), "weights": weights}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        with torch.random.fork_rng(devices=[]):
            module = cls(**state["hparams"])
        module.load_state_dict({k: torch.from_numpy(v) for k, v in state["weights"].items()})
        return module.eval()


def permute_blocks(latents: Tensor) -> Tensor:
    """A sample from the right side of Eq. 10: each block's rows are shuffled on their own."""
    order = torch.rand(latents.shape[:2], device=latents.device).argsort(1)
    return latents.gather(1, order[..., None].expand_as(latents))


def _side_by_side(latents: Tensor) -> Tensor:
    return latents.transpose(0, 1).flatten(1)


def _parameters(optimizer: Any) -> list[Tensor]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


def _rmsprop(module: nn.Module, rate: float) -> torch.optim.RMSprop:
    """TensorFlow 1's form. With gradients clipped to 0.1, its start at 1 is a long warm-up."""
    optimizer = torch.optim.RMSprop(module.parameters(), rate, alpha=0.97, foreach=True)
    for parameter in module.parameters():
        optimizer.state[parameter] = {
            "step": torch.zeros(()),
            "square_avg": torch.ones_like(parameter),
        }
    return optimizer
