"""What DeepGMM and AGMM share: a response network plays against a critic of its moments."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from pydantic import NonNegativeInt
from torch import Tensor

from viv.backbones.network import NetworkBackbone
from viv.backbones.screening import Bends
from viv.data.sample import Sample
from viv.learning.networks import MLP, Activation
from viv.learning.training import Learner
from viv.settings import Count, Positive, Share, Weight, Widths

TEST_FUNCTIONS = 64
# On few rows a game chases noise far more than a regression does, so its weight decay goes on
# growing as 1 / rows. Chosen on simulated designs of 150 to 1,000 rows.
FEW_ROWS, MAX_EXTRA_DECAY = 1_000, 10


@dataclass(kw_only=True, eq=False)
class GameBackbone(NetworkBackbone):
    """min over g, max over f of E[f(Z, X) (Y - g(T, X))] - E[w f^2].

    The state to keep is picked by the held-out violation of the moments, which the true g
    minimises however strong the confounding.

    critic_widths, critic_rate: the critic's hidden layers and learning rate.
    critic_penalty: the critic's `l2` or `weight_decay`, as a multiple of the response's.
    critic_features: the size of the critic's last layer. Departure: that layer is solved
        exactly in each batch, which ends the game's cycling and so needs far fewer steps.
        With 1, the critic is a plain network as in the sources.
    critic_steps: critic steps before each step of the response; with 0 both move at once.
    optimistic: use optimistic Adam (Daskalakis et al. 2018).
    last_activation: that of the response's last hidden layer, if it differs from the others.
    """

    steps: Count = 650
    critic_widths: Widths = (32, 32)
    critic_rate: Positive = 0.005
    critic_penalty: Weight = 1.0
    critic_steps: NonNegativeInt = 0
    critic_features: Count = 24
    betas: tuple[Share, Share] = (0.9, 0.99)
    optimistic: bool = True
    input_dropout: Share = 0.0
    last_activation: Activation | None = None

    @abstractmethod
    def _weight(self, residual: Tensor) -> Tensor:
        """w in the critic's penalty E[w f^2]."""

    def _fit(self, sample: Sample) -> None:
        bends = Bends.of(sample, self)
        response = self._new_response(
            sample,
            bent=bends.tx,
            input_dropout=self.input_dropout,
            last_activation=self.last_activation,
        )
        critic = self._exogenous(
            sample,
            self.critic_features,
            bent=bends.zx,
            widths=self.critic_widths,
            input_dropout=self.input_dropout,
        )
        Game(self, response, critic).fit(sample.tx, sample.zx, sample.y[:, None], name="game")


class Game(Learner):
    settings: GameBackbone

    def __init__(self, settings: GameBackbone, response: MLP, critic: MLP) -> None:
        super().__init__(settings)
        self.response, self.critic = response, critic
        self.last_move = torch.zeros(())

    def partition(self, columns: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        training, held_out = super().partition(columns)
        if held_out:
            held_out[1] = _test_functions(held_out[1])
        return training, held_out

    def configure_optimizers(self) -> Any:
        # Optimistic Adam is Adam's own path plus its last step once more. The parameters are
        # views of one vector, so that this costs three operations.
        self.position = torch.nn.utils.parameters_to_vector(self.parameters()).detach()
        torch.nn.utils.vector_to_parameters(self.position, self.parameters())
        self.last_move = self.last_move.to(self.position)
        settings = self.settings
        return self.adam(
            {self.response: settings.learning_rate, self.critic: settings.critic_rate},
            settings.betas,
        )

    def penalty(self, module: torch.nn.Module) -> float:
        penalty = super().penalty(module)
        if not self.settings.l2:
            penalty *= min(max(1, FEW_ROWS / self.training_rows), MAX_EXTRA_DECAY)
        return penalty * (self.settings.critic_penalty if module is self.critic else 1)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["last_move"] = self.last_move

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.last_move = checkpoint["last_move"]

    def best_response(self, zx: Tensor, residual: Tensor) -> Tensor:
        """The critic's value at each row."""
        features = self.critic(zx)
        if features.shape[1] == 1:
            return features
        features = F.pad(features, (0, 1), value=1.0)
        with torch.no_grad():
            gram = (features * self.settings._weight(residual)).T @ features
            gram.diagonal().mul_(1.001).add_(1e-8)
            solved = features @ torch.linalg.inv_ex(2 * gram)[0]
            # Each row gets the last layer that the other rows ask for.
            layers = residual.T @ solved - solved * residual
        return (features * layers).sum(1, keepdim=True)

    def critic_loss(self, critic: Tensor, residual: Tensor) -> Tensor:
        return (critic * (self.settings._weight(residual) * critic - residual)).mean()

    def loss(self, *batch: Tensor) -> Tensor:
        """Both players' losses in one, each with the other's output held fixed."""
        tx, zx, y = batch
        residual = y - self.response(tx)
        critic = self.best_response(zx, residual.detach())
        return (critic.detach() * residual).mean() + self.critic_loss(critic, residual.detach())

    def take_turns(self, tx: Tensor, zx: Tensor, y: Tensor) -> Tensor:
        """The player who waits has no dropout."""
        optimizer = self.optimizer
        self.response.training = False
        residual = (y - self.response(tx)).detach()
        for _ in range(self.settings.critic_steps):
            self.descend(optimizer, self.critic_loss(self.best_response(zx, residual), residual))
        self.response.training, self.critic.training = True, False
        critic = self.best_response(zx, residual).detach()
        self.critic.training = True
        return self.descend(optimizer, (critic * (y - self.response(tx))).mean())

    def step(self, *batch: Tensor) -> Tensor:
        before = self.position.clone()
        loss = self.take_turns(*batch) if self.settings.critic_steps else super().step(*batch)
        if self.settings.optimistic:
            move = self.position - before
            self.position.add_(move - self.last_move)
            self.last_move = move
        return loss

    def score(self, *held_out: Tensor) -> dict[str, Tensor]:
        """An unbiased estimate of the mean square of the residual's projection on (Z, X).

        Each row's product with itself is left out: it would favour the confounded regression.
        """
        tx, basis, y = held_out
        residual = y - self.response(tx)
        own = (basis * residual).square().sum()
        return {"loss": ((basis.T @ residual).square().sum() - own) / len(y)}


def _test_functions(zx: Tensor) -> Tensor:
    """An orthonormal basis for the constant, the columns of `zx` and random waves of them."""
    waves = (
        zx @ torch.randn(zx.shape[1], TEST_FUNCTIONS, device=zx.device) * 1.5 / zx.shape[1] ** 0.5
    )
    features = torch.cat(
        [torch.ones_like(zx[:, :1]), zx, torch.cos(waves + torch.rand_like(waves[0]) * 6.283)], 1
    )
    basis, sizes, _ = torch.linalg.svd(features, full_matrices=False)
    return basis[:, sizes > 1e-2 * sizes[0]]
