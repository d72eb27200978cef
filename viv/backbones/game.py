"""What DeepGMM and AGMM share: a response network plays against a critic of its moments."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from viv.backbones.network import NetworkBackbone
from viv.data.sample import Sample
from viv.learning.networks import MLP
from viv.learning.training import Learner
from viv.settings import Count, Positive, Share, Widths

TEST_FUNCTIONS = 64


@dataclass(kw_only=True, eq=False)
class GameBackbone(NetworkBackbone):
    """min over g, max over f of E[f(Z, X) (Y - g(T, X))] - penalty(f).

    The state to keep is picked by the held-out violation of the moments, which the true g
    minimises however strong the confounding.

    critic_widths, critic_rate: the critic's hidden layers and learning rate.
    critic_steps: critic steps for each step of the response.
    optimistic: use optimistic Adam (Daskalakis et al. 2018), which damps the game's cycling.
    """

    steps: Count = 1100
    batch_size: Count = 512
    widths: Widths = (32, 32)
    learning_rate: Positive = 0.01
    averaging: Share = 0.15
    critic_widths: Widths = (32, 32)
    critic_rate: Positive = 0.02
    critic_steps: Count = 1
    betas: tuple[Share, Share] = (0.5, 0.99)
    optimistic: bool = True
    input_dropout: Share = 0.0

    @abstractmethod
    def _penalty(self, critic: Tensor, residual: Tensor) -> Tensor: ...

    def _fit(self, sample: Sample) -> None:
        response = self._new_response(sample, input_dropout=self.input_dropout)
        critic = self._exogenous(
            sample, widths=self.critic_widths, input_dropout=self.input_dropout
        )
        Game(self, response, critic).fit(sample.tx, sample.zx, sample.y[:, None], name="game")


class Game(Learner):
    settings: GameBackbone

    def __init__(self, settings: GameBackbone, response: MLP, critic: MLP) -> None:
        super().__init__(settings)
        self.response, self.critic = response, critic

    def configure_optimizers(self) -> Any:
        settings = self.settings
        return self.adam(
            {self.response: settings.learning_rate, self.critic: settings.critic_rate},
            settings.betas,
        )

    def on_train_start(self) -> None:
        super().on_train_start()
        # Optimistic Adam is Adam's own path plus its last step once more. The parameters are
        # views of one vector, so that this costs three operations.
        self.position = torch.nn.utils.parameters_to_vector(self.parameters()).detach()
        torch.nn.utils.vector_to_parameters(self.position, self.parameters())
        self.live = list(self.state_dict().values())
        self.last_move = torch.zeros_like(self.position)
        if self.held_out:
            self.basis = _test_functions(self.held_out[1])

    def critic_loss(self, critic: Tensor, residual: Tensor) -> Tensor:
        return self.settings._penalty(critic, residual) - (critic * residual).mean()

    def loss(self, *batch: Tensor) -> Tensor:
        """Both players' losses in one, each with the other's output held fixed."""
        tx, zx, y = batch
        residual, critic = y - self.response(tx), self.critic(zx)
        return (critic.detach() * residual).mean() + self.critic_loss(critic, residual.detach())

    def step(self, *batch: Tensor) -> Tensor:
        tx, zx, y = batch
        before = self.position.clone()
        if self.settings.critic_steps > 1:
            residual = (y - self.response(tx)).detach()
            for _ in range(self.settings.critic_steps - 1):
                self.descend(
                    self.trainer.optimizers[0], self.critic_loss(self.critic(zx), residual)
                )
        loss = super().step(*batch)
        if self.settings.optimistic:
            move = self.position - before
            self.position.add_(move - self.last_move)
            self.last_move = move
        return loss

    def score(self, *held_out: Tensor) -> dict[str, Tensor]:
        """An unbiased estimate of the mean square of the residual's projection on (Z, X).

        Each row's product with itself is left out: it would favour the confounded regression.
        """
        tx, _, y = held_out
        residual = y - self.response(tx)
        own = (self.basis * residual).square().sum()
        return {"loss": ((self.basis.T @ residual).square().sum() - own) / len(y)}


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
