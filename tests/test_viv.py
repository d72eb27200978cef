"""VIV's module, against the paper's equations."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from methods import example
from pytorch_lightning import Callback

from viv.data import Demands
from viv.generators import VIV
from viv.generators.viv_module import VIVModule, permute_blocks

DATA = example()
X = DATA["x"].assign(flag=DATA["z"] > 0)


def prepared(**settings):
    """The module after a few steps, and all the rows as one batch."""
    generator = VIV(steps=8, **settings).fit(DATA["y"], DATA["t"], x=X)
    return generator.module_, generator.dataset(DATA["y"], DATA["t"], x=X).tensors


class Gradients(Callback):
    """The networks that have a gradient at each optimiser step, and its norm."""

    def __init__(self):
        self.networks, self.norms = [], []

    def on_before_optimizer_step(self, trainer, module, optimizer):
        found = {name: p.grad for name, p in module.named_parameters() if p.grad is not None}
        self.networks.append({name.partition(".")[0] for name in found})
        self.norms.append(float(torch.cat([each.flatten() for each in found.values()]).norm()))


@pytest.mark.parametrize("optimizer", ["adam", "rmsprop"])
def test_the_steps_alternate_and_each_reaches_only_its_own_networks(optimizer):
    module, _ = prepared(optimizer=optimizer, trainer={"callbacks": [seen := Gradients()]})
    autoencoder = {f"{name}_encoder" for name in "zcau"} | {f"{name}_decoder" for name in "xty"}
    assert not module.automatic_optimization
    assert seen.networks == [autoencoder, {"discriminator"}] * 4


def test_clipping_binds():
    free, clipped = Gradients(), Gradients()
    prepared(clip=1e9, trainer={"callbacks": [free]})
    prepared(clip=0.1, trainer={"callbacks": [clipped]})
    assert free.norms[0] > 1 and clipped.norms[0] == pytest.approx(0.1, rel=1e-4)


@given(st.integers(2, 60), st.integers(1, 4), st.integers(0, 1000))
def test_the_permutation_keeps_each_blocks_rows(rows, size, seed):
    torch.manual_seed(seed)
    latents = torch.randn(4, rows, size)
    for block, shuffled in zip(latents, permute_blocks(latents), strict=True):
        assert sorted(block.tolist()) == sorted(shuffled.tolist())


def test_the_permutation_breaks_the_link_between_blocks():
    torch.manual_seed(0)
    shuffled = permute_blocks(torch.randn(1, 5000, 1).expand(4, -1, -1))
    assert (torch.corrcoef(shuffled[..., 0]) - torch.eye(4)).abs().max() < 0.05


def reads(output, inputs, names):
    gradients = torch.autograd.grad(output, inputs, retain_graph=True, materialize_grads=True)
    return "".join(name for name, each in zip(names, gradients, strict=True) if each.any())


def test_each_network_reads_only_the_papers_inputs():
    module, batch = prepared()
    batch = [each.requires_grad_() for each in batch]
    encoders = {name: reads(block.sum(), batch, "ytx") for name, block in module(*batch).items()}
    assert encoders == {"Z": "t", "C": "ytx", "A": "yx", "U": "yt"}
    latents = [torch.randn(800, 2, requires_grad=True) for _ in "ZCAU"]
    losses = module.reconstruction(latents, *batch)
    decoders = {name: reads(loss, latents, "ZCAU") for name, loss in losses.items()}
    assert decoders == {"x": "CA", "t": "ZCU", "y": "CAU"}


def test_heads_follow_column_types_and_keep_every_level():
    module, (_, _, x) = prepared(learn_variance=True)
    assert module.heads["x"].outputs == [2, 2, 3, 1]
    assert x[:, 2:5].sum(0).tolist() == X["kind"].value_counts().sort_index().tolist()


@pytest.mark.parametrize("divergence", ["kl", "wasserstein"])
def test_the_prior_term_is_the_closed_form(divergence):
    module, batch = prepared(divergence=divergence)
    mean, log_sd = module.posteriors(*batch)
    posterior = torch.distributions.Normal(mean, log_sd.exp())
    expected = (
        torch.distributions.kl_divergence(posterior, torch.distributions.Normal(0, 1))
        if divergence == "kl"
        else mean**2 + (log_sd.exp() - 1) ** 2
    )
    torch.testing.assert_close(module.terms(*batch)[0]["prior"], expected.sum((0, 2)).mean())


def test_the_game_is_the_papers():
    module, _ = prepared()
    latents = torch.randn(4, 1, 2).expand(-1, 5, -1)  # the same however it is permuted
    d = module.discriminator(latents[:, 0].reshape(1, -1)).sigmoid().squeeze()
    torch.testing.assert_close(module.adversarial_loss(latents), (1 - d).log())
    torch.testing.assert_close(module.discriminator_loss(latents), -d.log() - (1 - d).log())


def total_correlation(generator, sample):
    """Between the four blocks, if they were jointly normal."""
    torch.manual_seed(0)
    batch = generator.dataset(sample.y, sample.t, x=sample.x).tensors
    blocks = generator.module_.terms(*batch)[1].detach().double()
    joint = torch.cat(list(blocks), 1)
    return float(sum(block.T.cov().logdet() for block in blocks) - joint.T.cov().logdet()) / 2


def test_the_adversarial_term_lowers_the_dependence_between_blocks_in_a_whole_fit():
    found = {0.0: [], VIV().adversarial_weight: []}
    for seed in (100, 101):
        sample = Demands().replication(seed).train.sample
        for weight, values in found.items():
            generator = VIV(seed=seed, adversarial_weight=weight)
            values.append(total_correlation(generator.fit(sample.y, sample.t, x=sample.x), sample))
    without, with_it = map(np.mean, found.values())
    assert with_it < 0.9 * without


def test_the_best_validation_state_is_restored(monkeypatch):
    states, losses = [], iter([5.0, 1.0, *[9.0] * 18])

    def score(module, *_):
        states.append(module.z_encoder.weight0.clone())
        return {"loss": torch.tensor(next(losses))}

    monkeypatch.setattr(VIVModule, "score", score)
    generator = VIV(steps=80).fit(DATA["y"], DATA["t"], x=X)
    assert generator.module_.z_encoder.weight0.equal(states[1]) and not states[1].equal(states[-1])
