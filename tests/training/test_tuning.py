"""Going on from a model starts from its weights, and learns what is special about the data."""

import numpy as np
import onnx

from csilink import Encoder
from csilink.codecs.manifest import Manifest
from csilink.registry import load_model
from csilink_train.config import Config
from csilink_train.derive import inherited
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


def weights(model):
    """By file: all its numbers that are learned, in one vector."""
    found = {"tables": [table for _, table in sorted(model.tables.items()) if table.ndim > 1]}
    for name, content in model.contents.items():
        if name.endswith(".onnx"):
            tensors = sorted(onnx.load_from_string(content).graph.initializer, key=lambda t: t.name)
            found[name] = [onnx.numpy_helper.to_array(one) for one in tensors if len(one.dims) > 1]
    return {name: np.concatenate([a.real.ravel() for a in each]) for name, each in found.items()}


def test_tuning_learns_a_site(cli, rng, tmp_path):
    """Its UEs stand in two spots, and each port is off by a phase, which no shipped model knows."""
    start, panel, subbands = "universal", "6x2", 22
    spots = channels.city(panel, subbands)[[0, 100]]
    spots /= np.sqrt((abs(spots) ** 2).mean(axis=(1, 2, 3), keepdims=True))
    own = np.tile(spots, (100, 1, 1, 1)) * np.exp(2j * np.pi * rng.random(spots.shape[3]))
    own += 0.05 * channels.noise(rng, *own.shape)
    np.save(tmp_path / "own.npy", own[:160])
    config = f'name = "tuned"\nstart_from = "{start}"\n{DATA}\n[recipe]{UNIVERSAL}'
    (tmp_path / "tune.toml").write_text(config)
    options = "--data", tmp_path / "own.npy", "--panel", panel, "--subbands", subbands
    tuned = tmp_path / "tuned"
    cli("train", "--config", tmp_path / "tune.toml", *options, "--ports", "up", "-o", tuned)

    old, new = (
        scores(m, own[160:], panel=panel, subbands=subbands, bits=32).mean() for m in (start, tuned)
    )
    assert new > old + 0.2
    before, after = weights(load_model(start)), weights(load_model(tuned))
    for name in before:
        assert not np.array_equal(before[name], after[name]), name
        assert np.corrcoef(before[name], after[name])[0, 1] > 0.9, name
    assert Encoder.load(tuned, panel).codec.memory


def test_training_goes_on_from_a_record_with_unknown_and_wrong_fields():
    manifest = Manifest.read(channels.STORED / "format-2" / "tuned")
    recorded = Config.model_validate(manifest.training["config"])
    manifest.training["config"] |= {"optimiser": {"kind": "new"}, "seed": "none", "panel": "8x4"}
    manifest.training["config"]["recipe"]["coder"]["dropout"] = 0.1
    assert inherited(manifest) == recorded


def test_without_a_record_the_manifest_itself_gives_the_sizes():
    changes = {"training": {}, "subbands": 4, "parameters": {"values": 8}}
    config = inherited(load_model("paper").manifest.model_copy(update=changes))
    assert (config.subbands, config.recipe.values) == (4, 8)
