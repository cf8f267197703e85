"""Going on from a model starts from its weights, and learns what is special about the data."""

import numpy as np
import onnx
import pytest

from csilink import Decoder, Encoder, load_stream
from csilink.codecs.manifest import Manifest, pack_tables
from csilink.codecs.universal.model import STREAM_FILE
from csilink.codecs.universal.stream.temporal_prior import WEIGHT_BITS
from csilink.kernels.lanes import LANES
from csilink.registry import load_model
from csilink_train.config import Config
from csilink_train.derive import inherited
from tests import channels
from tests.channels import scores
from tests.format.vectors import FOLDER

# With rounds and no time limit, a run is the same on a fast machine and on a slow one.
DATA = "data = { links_per_round = 384, validation_links = 16, augment = false }"
UNIVERSAL = """
kind = "universal"
links = 32
basis = { rounds = 1, batch = 1, learning_rate = 1e-3 }
coder = { rounds = 3, batch = 1, learning_rate = 3e-3, muon = true }
"""
STREAMS = """
name = "again"
start_from = "universal"
data = { source = "mixture", links_per_round = 96, validation_links = 24 }
[recipe]
kind = "streams"
ues = 4
steps = 6
schedule = { rounds = 2, batch = 2, learning_rate = 1e-2 }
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


def test_training_the_streams_again_mends_them_and_keeps_all_that_was_written(cli, tmp_path):
    """The start expects each coefficient to halve at every step."""
    shipped = load_model("universal")
    spoilt = dict(shipped.streams.tables)
    spoilt["foresight.last.bias"] = spoilt["foresight.last.bias"].copy()
    spoilt["foresight.last.bias"][LANES] -= 1 << WEIGHT_BITS - 1
    contents = {**shipped.contents, STREAM_FILE: pack_tables(spoilt)}
    (start := tmp_path / "start").mkdir()
    shipped.manifest.model_copy().write(start, contents)
    (tmp_path / "again.toml").write_text(STREAMS.replace('"universal"', f"'{start}'"))
    cli("train", "--config", tmp_path / "again.toml", "-o", tmp_path / "again")

    again = load_model(tmp_path / "again")
    assert {name for name in contents if again.contents[name] != contents[name]} == {STREAM_FILE}
    assert again.pairing_id == shipped.pairing_id
    assert inherited(again.manifest) == inherited(shipped.manifest)
    mended = again.streams.tables
    assert mended["foresight.last.bias"][LANES] > spoilt["foresight.last.bias"][LANES]
    before, after = (tables["foresight.first.weight"].ravel() for tables in (spoilt, mended))
    assert np.corrcoef(before, after)[0, 1] > 0.9
    first = load_stream(FOLDER / "universal-stream.json")[:3]
    receivers = [Decoder.load(model).stream() for model in ("universal", tmp_path / "again")]
    np.testing.assert_array_equal(*([one.decode(step) for step in first] for one in receivers))


@pytest.mark.parametrize(
    ("given", "instead", "cause"),
    [
        ('start_from = "universal"', "", "its start_from names a model"),
        ('"universal"', '"paper"', "its start_from names a model"),
        ('"universal"', f"'{channels.STORED / 'format-2' / 'tuned'}'", "takes any geometry"),
        ('"mixture"', '"cities"', "trains on the mixture"),
        ("ues = 4", "state = 64", "other sizes than the config's state and hidden"),
    ],
    ids=["no start", "paper", "one geometry", "cities", "sizes"],
)
def test_streams_go_on_only_from_streams_that_fit(cli_error, tmp_path, given, instead, cause):
    (tmp_path / "again.toml").write_text(STREAMS.replace(given, instead))
    assert cause in cli_error("train", "--config", tmp_path / "again.toml", "-o", tmp_path / "new")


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
