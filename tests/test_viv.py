import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from methods import example
from pytorch_lightning import Trainer

from viv.generators import VIV
from viv.generators.heads import Heads
from viv.generators.viv import Autoencoder, permute_blocks
from viv.learning.networks import tensor


def prepared(seed=0, **settings):
    """The LightningModule with its optimisers, and one batch."""
    torch.manual_seed(seed)
    generator, data = VIV(**settings), example()
    sample = generator._encode_training(
        data["y"], data["t"], data["x"].assign(flag=data["z"] > 0), None
    )
    heads = Heads(sample, generator.x_.spans, generator.learn_variance)
    targets = heads.targets(sample)
    observed = np.column_stack([sample.t, sample.y, heads.covariates(targets)])
    module = Autoencoder(generator, observed.shape[1] - 2, heads)
    module.rows = [tensor(observed), tensor(targets)]
    module.trainer = Trainer(accelerator="cpu", barebones=True)
    module.trainer.strategy.connect(module)
    module.trainer.optimizers = module.configure_optimizers()
    return module, module.rows


def changed(module, action):
    before = {name: value.clone() for name, value in module.named_parameters()}
    action()
    return {
        name.split(".")[0]
        for name, value in module.named_parameters()
        if not value.equal(before[name])
    }


@pytest.mark.parametrize("optimizer", ["adam", "rmsprop"])
def test_each_step_changes_only_its_own_parameters(optimizer):
    module, batch = prepared(optimizer=optimizer)
    assert not module.automatic_optimization
    assert changed(module, lambda: module.min_step(*batch)) == {"encoders", "decoders"}
    assert all(parameter.grad is None for parameter in module.parameters())
    latents = module.min_step(*batch)[1]
    assert changed(module, lambda: module.max_step(latents)) == {"discriminator"}


def test_clipping_binds():
    def norm_at_step(clip):
        module, batch = prepared(clip=clip)
        seen = []
        module.trainer.optimizers[0].register_step_pre_hook(
            lambda *_: seen.append(
                torch.cat([p.grad.flatten() for p in module.vae_parameters]).norm()
            )
        )
        module.min_step(*batch)
        return float(seen[0])

    assert norm_at_step(1e9) > 1
    assert norm_at_step(0.1) == pytest.approx(0.1, rel=1e-4)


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


def test_each_encoder_reads_only_the_papers_inputs():
    module, (observed, _) = prepared()
    reads = []
    for block in range(4):
        inputs = observed.clone().requires_grad_()
        module.encoders(inputs * module.encoder_masks)[block].sum().backward()
        used = inputs.grad.abs().sum(0) > 0
        reads.append(
            "".join(
                name
                for name, on in zip("tyx", (used[0], used[1], used[2:].any()), strict=True)
                if on
            )
        )
    assert reads == ["t", "tyx", "yx", "ty"]


def test_heads_follow_column_types_and_keep_every_level():
    module, (_, targets) = prepared(learn_variance=True)
    sizes = [head.outputs.stop - head.outputs.start for head in module.heads.roles[0]]
    assert sizes == [2, 2, 3, 1]
    assert targets[:, 2].unique().tolist() == [0, 1, 2]


@pytest.mark.parametrize("divergence", ["kl", "wasserstein"])
def test_the_prior_term_is_the_closed_form(divergence):
    module, (observed, targets) = prepared(divergence=divergence)
    mean, log_sd = module.encoders(observed * module.encoder_masks).chunk(2, -1)
    posterior, prior = (
        torch.distributions.Normal(mean, log_sd.exp()),
        torch.distributions.Normal(0, 1),
    )
    expected = (
        torch.distributions.kl_divergence(posterior, prior)
        if divergence == "kl"
        else mean**2 + (log_sd.exp() - 1) ** 2
    )
    torch.testing.assert_close(
        module.terms(observed, targets)[0]["prior"], expected.sum((0, 2)).mean()
    )


@pytest.mark.parametrize("seed", range(3))
def test_the_adversarial_term_lowers_the_dependence_between_blocks(seed):
    """With every other term off, from encoders that copy T into three of the blocks."""
    others = dict.fromkeys(["x_weight", "t_weight", "y_weight", "prior_weight"], 0)
    module, batch = prepared(seed, learning_rate=0.0005, **others)
    module.encoders.linear.data[:, 0, :2] = 2.0

    def total_correlation():
        blocks = module.terms(*batch)[1].detach()
        joint = torch.cat(list(blocks), 1)
        return (sum(block.T.cov().logdet() for block in blocks) - joint.T.cov().logdet()) / 2

    before = total_correlation()
    for _ in range(60):
        module.max_step(module.terms(*batch)[1].detach())
    for _ in range(120):
        module.step(*batch)
    assert before > 1.5 and total_correlation() < 0.4 * before


def test_the_best_validation_state_is_restored(monkeypatch):
    states, losses = [], iter([5.0, 1.0, *[9.0] * 18])

    def score(module, *_):
        states.append(module.encoders.weight0.clone())
        return {"loss": torch.tensor(next(losses))}

    monkeypatch.setattr(Autoencoder, "score", score)
    data = example()
    generator = VIV(steps=80).fit(data["y"], data["t"], x=data["x"])
    assert generator.encoders_.weight0.equal(states[1]) and not states[1].equal(states[-1])
