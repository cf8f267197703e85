"""Going on from a model starts from its weights, and learns what is special about the data."""

import numpy as np
import onnx
import pytest

from csilink import Encoder
from csilink.registry import load_model
from tests import channels
from tests.channels import scores

# With rounds and no time limit, a run is the same on a fast machine and on a slow one.
DATA = "data = { links_per_round = 384, validation_links = 16, augment = false }"
UNIVERSAL = """
kind = "universal"
links = 32
basis = { rounds = 1, batch = 1, learning_rate = 1e-3 }
coder = { rounds = 3, batch = 1, learning_rate = 3e-3, muon = true }
"""
ALIGNED = """
kind = "aligned"
basis = { rounds = 1, batch = 1, learning_rate = 1e-3 }
autoencoder.schedule = { rounds = 1, passes = 10, batch = 64, learning_rate = 2e-3 }
coder.schedule = { rounds = 2, batch = 64, learning_rate = 5e-3 }
"""


def weights(model):
    """By file: all its numbers that are learned, in one vector."""
    found = {"tables": [table for _, table in sorted(model.tables.items()) if table.ndim > 1]}
    for name, content in model.contents.items():
        if name.endswith(".onnx"):
            tensors = sorted(onnx.load_from_string(content).graph.initializer, key=lambda t: t.name)
            found[name] = [onnx.numpy_helper.to_array(one) for one in tensors if len(one.dims) > 1]
    return {name: np.concatenate([a.real.ravel() for a in each]) for name, each in found.items()}


@pytest.mark.parametrize(
    ("start", "recipe", "panel", "subbands", "budgets"),
    [
        ("universal", UNIVERSAL, "6x2", 5, [32]),
        # The short form, and the long one.
        ("urban-8x4", ALIGNED, "8x4", 13, [21, 73]),
    ],
    ids=["universal", "aligned"],
)
def test_tuning_learns_a_site(cli, rng, tmp_path, start, recipe, panel, subbands, budgets):
    """Its UEs stand in two spots, and each port is off by a phase, which no shipped model knows."""
    spots = channels.city(panel, subbands)[[0, 100]]
    spots /= np.sqrt((abs(spots) ** 2).mean(axis=(1, 2, 3), keepdims=True))
    own = np.tile(spots, (100, 1, 1, 1)) * np.exp(2j * np.pi * rng.random(spots.shape[3]))
    own += 0.05 * channels.noise(rng, *own.shape)
    np.save(tmp_path / "own.npy", own[:160])
    config = f'name = "tuned"\nstart_from = "{start}"\n{DATA}\n[recipe]{recipe}'
    (tmp_path / "tune.toml").write_text(config)
    options = "--data", tmp_path / "own.npy", "--panel", panel, "--subbands", subbands
    tuned = tmp_path / "tuned"
    cli("train", "--config", tmp_path / "tune.toml", *options, "--ports", "up", "-o", tuned)

    for bits in budgets:
        old, new = (scores(m, own[160:], panel=panel, bits=bits).mean() for m in (start, tuned))
        assert new > old + 0.2, bits
    before, after = weights(load_model(start)), weights(load_model(tuned))
    for name in before:
        assert not np.array_equal(before[name], after[name]), name
        assert np.corrcoef(before[name], after[name])[0, 1] > 0.9, name
    memories = [Encoder.load(model, panel).codec.memory for model in (start, tuned)]
    assert (memories[0] is None) == (memories[1] is None)
