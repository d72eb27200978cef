"""DFIV: two-stage least squares on learned features."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from viv.backbones.base import Backbone
from viv.backbones.screening import Bends
from viv.data.sample import Array, Sample
from viv.learning.networks import CHUNK, MLP, tensor
from viv.learning.training import Learner, Neural
from viv.settings import Count, Positive, Weight, Widths


@dataclass(kw_only=True, eq=False)
class DFIV(Neural, Backbone, tag="backbone/dfiv"):
    """Deep feature IV (Xu et al. 2021): g(T, X) = weights . (psi(T) kron xi(X)).

    Stage 1 is a ridge regression of psi(T) on phi(Z, X), and stage 2 one of Y on the
    predicted psi kron xi(X). Both are solved exactly in every step; phi descends the first
    loss, psi and xi the second. Departures: the stages share their rows by default, and only
    the first feature of psi interacts with xi, since more of them extrapolate badly.

    widths: the layers of phi, the last being its number of features. `treatment_widths` and
        `covariate_widths` give those of psi and xi.
    inner_steps: steps of phi and xi for each step of psi.
    split: give each stage its own half of the rows, as the source does.
    batch_norm: normalise phi's output and xi's last hidden layer, as the source does.
    """

    stored = "psi_ xi_ weights_"

    steps: Count = 350
    widths: Widths = (48, 24)
    treatment_widths: Widths = (16, 3)
    covariate_widths: Widths = (32, 32, 8)
    weight_decay: Weight = 0.04
    ridge: Positive = 0.015
    inner_steps: Count = 1
    split: bool = False
    batch_norm: bool = False

    def _fit(self, sample: Sample) -> None:
        def features(
            inputs: int, widths: tuple[int, ...], *from_end: int, bent: list[int] | None = None
        ) -> MLP:
            normalized = [
                len(widths) - back for back in from_end if self.batch_norm and back <= len(widths)
            ]
            return self._network(inputs, widths[-1], widths[:-1], batch_norm=normalized, bent=bent)

        zx, bends = sample.zx, Bends.of(sample, self)
        phi = features(zx.shape[1], self.widths, 1, bent=bends.zx)
        self.psi_ = features(1, self.treatment_widths)
        self.xi_ = features(sample.x.shape[1], self.covariate_widths, 2, bent=bends.x)
        learner = Features(self, phi, self.psi_, self.xi_)
        t, y = sample.t[:, None], sample.y[:, None]
        learner.fit(zx, t, sample.x, y, name="features")
        everything = phi.predict(zx), self.psi_.predict(t), self.xi_.predict(sample.x), y
        self.weights_ = learner.solve(*map(tensor, everything))[2].numpy()

    def _predict(self, tx: Array) -> Array:
        psi, xi = tensor(self.psi_.predict(tx[:, :1])), tensor(self.xi_.predict(tx[:, 1:]))
        return (_product(psi, xi).double().numpy() @ self.weights_)[:, 0]


def _with_one(features: Tensor) -> Tensor:
    return F.pad(features, (0, 1), value=1.0)


def _product(psi: Tensor, xi: Tensor) -> Tensor:
    return torch.cat([psi[:, :1] * xi, psi, _with_one(xi)], 1)


def _smoother(features: Tensor, ridge: float) -> Tensor:
    """The matrix that maps a target to its ridge coefficients. It carries no gradient: at the
    optimum the loss has none in the coefficients. The last column, the constant, is free."""
    features = features.detach().double()
    gram = features.T @ features
    gram.diagonal()[:-1].add_(ridge * len(features))
    return (torch.linalg.inv_ex(gram)[0] @ features.T).float()


class Features(Learner):
    settings: DFIV

    def __init__(self, settings: DFIV, phi: MLP, psi: MLP, xi: MLP) -> None:
        super().__init__(settings)
        self.phi, self.psi, self.xi = phi, psi, xi

    def features(self, zx: Tensor, t: Tensor, x: Tensor, y: Tensor) -> tuple[Tensor, ...]:
        return self.phi(zx), self.psi(t), self.xi(x), y

    def solve(
        self, phi: Tensor, psi: Tensor, xi: Tensor, y: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The sum of both stages' losses, and the coefficients of each."""
        half, ridge = len(y) // 2, self.settings.ridge
        first, second = (
            (slice(half), slice(half, None)) if self.settings.split else (slice(None),) * 2
        )
        phi = _with_one(phi)
        projection = _smoother(phi[first], ridge) @ psi[first]
        product = _product(phi[second].detach() @ projection, xi[second])
        weights = _smoother(product, ridge) @ y[second].detach()
        stage1 = F.mse_loss(phi[first] @ projection.detach(), psi[first].detach())
        return stage1 + F.mse_loss(product @ weights, y[second]), projection, weights

    def loss(self, *batch: Tensor) -> Tensor:
        return self.solve(*self.features(*batch))[0]

    def step(self, *batch: Tensor) -> Tensor:
        for _ in range(self.settings.inner_steps - 1):
            phi, psi, xi, y = self.features(*batch)
            self.descend(self.optimizer, self.solve(phi, psi.detach(), xi, y)[0])
        return super().step(*batch)

    def score(self, *held_out: Tensor) -> dict[str, Tensor]:
        """Stage 2's error on held-out rows, with coefficients from training rows."""
        _, projection, weights = self.solve(*self.features(*(c[:CHUNK] for c in self.rows.columns)))
        phi, _, xi, y = self.features(*held_out)
        return {"loss": F.mse_loss(_product(_with_one(phi) @ projection, xi) @ weights, y)}
