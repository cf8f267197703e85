import json
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pytest
import torch

from csilink import Decoder, Encoder
from csilink.bits import from_text
from csilink.client import Client
from csilink.codecs.coding.rings import ANCHOR, DETAILS
from csilink.codecs.manifest import Manifest
from csilink.panel import Panel
from csilink.registry import load_model
from csilink_cli.processes import service
from csilink_data.paths import centres
from csilink_data.sets import stored, stored_file
from csilink_train.config import SHIPPED, Config, DataSection
from csilink_train.mixture import Mixture
from csilink_train.muon import Muon
from csilink_train.nets.generator import PosedContext
from csilink_train.nets.neighbours import add_to_neighbours, scattered
from csilink_train.run import load_samples
from csilink_train.sources import Setting
from tests import channels
from tests.channels import scores

TINY_PAPER = """
name = "tiny"
data = { links_per_round = 512, validation_links = 64 }
[recipe]
kind = "paper"
hidden = 32
schedule = { rounds = 12, batch = 32, learning_rate = 5e-3 }
"""
TINY_UNIVERSAL = """
name = "tiny"
data = { source = "mixture", links_per_round = 128, validation_links = 32, noisy_share = 0.3 }
[recipe]
kind = "universal"
state = 16
hidden = 8
width = 16
links = 16
basis = { rounds = 1, batch = 2, learning_rate = 1e-2 }
coder = { rounds = 2, batch = 2, learning_rate = 1e-2 }
[recipe.streams]
state = 16
ues = 4
steps = 6
groups = 2
schedule = { rounds = 1, batch = 2, learning_rate = 1e-2 }
"""


def test_a_killed_run_resumes_to_the_very_model_of_a_whole_one(city, tmp_path, cli_error):
    (tmp_path / "tiny.toml").write_text(TINY_PAPER)
    train = [sys.executable, "-m", "csilink_cli", "train", "--config", tmp_path / "tiny.toml", "-o"]
    whole, resumed = tmp_path / "whole", tmp_path / "resumed"
    printed = subprocess.run([*train, whole], capture_output=True, text=True, check=True)
    assert "validation SGCS" in printed.stderr
    with subprocess.Popen([*train, resumed], stderr=subprocess.DEVNULL) as killed:
        while killed.poll() is None and not (resumed / "checkpoints" / "transnet.pt").exists():
            time.sleep(0.01)
        killed.kill()
    assert "other options" in cli_error(*train[3:], resumed, "--seed", 1)
    subprocess.run([*train, resumed], capture_output=True, check=True)
    manifest = Manifest.read(resumed)
    assert manifest.pairing_id == Manifest.read(whole).pairing_id
    assert Config.model_validate(manifest.training["config"]) == Config.load(str(train[5]))
    assert scores(resumed, city).mean() > 0.6
    assert "already holds a model" in cli_error(*train[3:], resumed)


def test_a_4x4_panel_with_8_subbands_trains_exports_and_serves(cli, tmp_path):
    own, folder = channels.city("4x4", 8), tmp_path / "model"
    np.save(tmp_path / "own.npy", own)
    (tmp_path / "tiny.toml").write_text(TINY_UNIVERSAL)
    options = "--data", tmp_path / "own.npy", "--panel", "4x4", "--subbands", 8, "-o", folder
    assert "etype2-c1-4x4-sb8" in cli("train", "--config", tmp_path / "tiny.toml", *options)
    with service("ue", "--model", str(folder)) as ue, Client(ue.url) as client:
        ue.wait_for()
        precoders = Decoder.load(folder).decode(client.encode(own, bits=60))
    assert channels.plain_sgcs(own, precoders).mean() > scores("etype2-c1-4x4-sb8", own).mean()


def test_a_folder_with_other_files_is_refused(cli_error, city_file):
    assert "not an empty folder" in cli_error("train", "--config", "paper", "-o", city_file.parent)


@pytest.mark.parametrize(
    "options",
    [
        ["--from", "urban-8x4"],
        ["--from", channels.STORED / "format-1" / "trained", "--data", "cities"],
        ["--config", "macro-8x2-dualpol"],
        ["--config", "recipe.toml"],
        ["--config", "start.toml"],
    ],
)
def test_the_aligned_kind_is_refused_with_what_to_do(cli_error, tmp_path, monkeypatch, options):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "recipe.toml").write_text('name = "own"\nrecipe.kind = "aligned"')
    (tmp_path / "start.toml").write_text(f'start_from = "urban-8x4"{TINY_UNIVERSAL}')
    said = cli_error("train", *options, "-o", "new")
    assert "can no longer be trained. Tune the default model instead: --from universal" in said
    assert not (tmp_path / "new").exists()


def test_an_unfinished_run_of_the_aligned_kind_is_not_taken_for_another(cli_error, tmp_path):
    (tmp_path / "checkpoints").mkdir()
    record = load_model("urban-8x4").manifest.training["config"]
    (tmp_path / "checkpoints" / "config.json").write_text(json.dumps(record))
    assert "other options" in cli_error("train", "--config", "paper", "-o", tmp_path)


def test_a_recipe_goes_on_only_from_its_own_kind(cli_error, tmp_path):
    (tmp_path / "tiny.toml").write_text(f'start_from = "paper"{TINY_UNIVERSAL}')
    said = cli_error("train", "--config", tmp_path / "tiny.toml", "-o", tmp_path / "new")
    assert "paper is of the kind paper, so a recipe of the kind universal" in said


def test_no_site_is_both_trained_and_validated_on():
    samples = load_samples(Config.load("paper"))
    assert len(samples.held_out) > 1000
    assert not set(samples.training.site) & set(samples.held_out.site)


@pytest.mark.parametrize("name", [file.stem for file in SHIPPED.glob("*.toml")])
def test_each_shipped_manifest_records_its_shipped_config(name):
    config = Config.load(name)
    record = load_model(config.name).manifest.training
    record = record["streams"] if config.recipe.kind == "streams" else record
    assert Config.model_validate(record["config"]) == config


def flat_bits(symbols):
    """What the details take, which no model sees."""
    detailed = (symbols["size"] > 0) & (symbols["sector"] != ANCHOR)
    return np.log2(DETAILS[symbols["size"][detailed] - 1]).sum() / len(symbols)


def as_tensor(symbols):
    return torch.from_numpy(symbols[..., None].view(np.int8))


def test_the_generated_float_context_counts_the_bits_that_the_integer_one_spends():
    encoder, recipe = Encoder.load(panel="8x2-dualpol"), Config.load("universal").recipe
    model, bound = PosedContext(recipe.state, recipe.hidden), encoder.codec.binding
    model.restore(tables := encoder.model.tables)
    np.testing.assert_equal(model.rounded() | {"turns": tables["turns"]}, tables)
    bits = from_text(list(encoder.encode(channels.macro(), 200, rank=3)))
    header, _, symbols = bound.coder.read(bits, 3)
    with torch.no_grad():
        nats, _ = model(bound, torch.from_numpy(header), as_tensor(symbols))
    assert 196 < nats.mean().item() / np.log(2) + flat_bits(symbols) < 202


@pytest.mark.parametrize("causal", [True, False])
@pytest.mark.parametrize("add", [add_to_neighbours, scattered])
def test_the_neighbours_term_has_the_gradient_of_a_plain_scatter(rng, add, causal):
    neighbours, sent = rng.integers(10, size=(5, 3), dtype=np.int16), rng.integers(5, size=(7, 3))
    gains, embed = (torch.randn(*shape, 16, requires_grad=True) for shape in ((7,), (6, 3)))
    plain = torch.zeros(5, 5, 16)
    for (report, place, sector), gain in zip(sent, gains, strict=True):
        for offset, (other, turned) in enumerate(zip(*divmod(neighbours[place], 2), strict=True)):
            if other > place or not causal:
                plain[report, other] += gain * embed[(sector + 3 * turned) % 6, offset]
    own = add(gains, embed, torch.from_numpy(sent), neighbours, 5, causal)
    gradients = [torch.autograd.grad(one.sin().sum(), (gains, embed)) for one in (plain, own)]
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("shape", [(24, 40), (40, 24), (1, 9)])
def test_muon_takes_the_steps_of_pytorchs_own(shape):
    torch.manual_seed(0)
    ours, theirs = (torch.ones(shape, requires_grad=True) for _ in range(2))
    usual = torch.optim.Muon([theirs], weight_decay=0.5, adjust_lr_fn="match_rms_adamw")
    optimisers = Muon([ours], weight_decay=0.5), usual
    for _ in range(4):
        ours.grad = torch.randn(shape)
        theirs.grad = ours.grad.clone()
        for optimiser in optimisers:
            optimiser.step()
    assert (ours - theirs).norm() < 0.02 * (theirs - 1).norm()


def test_the_mixture_keeps_what_is_left_out_and_held_out(rng):
    data = Config.load("universal").data
    mixture = Mixture(None, stored("sample"), data, 0)
    settings = [mixture.setting(rng) for _ in range(3000)]
    assert not {str(panel) for panel, _ in settings} & set(data.left_out_panels)
    assert {count for _, count in settings} == set(range(1, 38)) - set(data.left_out_subbands)


def test_a_quarter_of_the_mixtures_arrays_have_phase_errors_of_up_to_20_degrees(rng):
    """With one path, the phases along a line of ports bend only by their errors."""
    paths = stored("sample")
    strongest = paths.gain_db == paths.gain_db.max(axis=1, keepdims=True)
    paths = replace(paths, gain_db=np.where(strongest, paths.gain_db, np.float32(-400)))
    mixture = Mixture(None, paths, DataSection(), 0)
    vectors = mixture.draw(Setting(Panel(128, 1), 1), 3200, 1, rng, False).true[:, 0, 0]
    bends = np.angle(vectors[:, 2:] * vectors[:, 1:-1].conj() ** 2 * vectors[:, :-2], deg=True)
    deviations = bends.std(axis=1) / np.sqrt(6)
    assert np.mean(deviations > 0.2) == pytest.approx(0.25, abs=0.08)
    assert np.percentile(deviations[deviations > 0.2], [50, 90]) == pytest.approx([10, 18], abs=1.5)


def test_a_universal_model_trains_from_nothing_and_takes_any_geometry(cli, tmp_path):
    (tmp_path / "tiny.toml").write_text(TINY_UNIVERSAL)
    assert "etype2-c1-8x4" in cli("train", "--config", tmp_path / "tiny.toml", "-o", tmp_path / "m")
    own = channels.city("3x2", 5)
    assert scores(tmp_path / "m", own, panel="3x2").mean() > 0.9
    assert Encoder.load(tmp_path / "m", "3x2").codec.memory


def test_lists_give_the_same_channels_at_frequencies_of_either_width():
    links, panel = stored("sample")[:3], Panel(8, 4)
    wide = links.channels(panel, centres(13).astype(float))
    np.testing.assert_allclose(wide, channels.city()[:3], atol=1e-4 * abs(wide).max())


def test_lists_are_not_taken_for_channels(cli_error):
    assert "lists to train on" in cli_error("evaluate", stored_file("sample"), "--panel", "8x4")
