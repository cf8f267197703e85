"""What `csilink data` was told must reach training through a list."""

import re
from dataclasses import replace

import numpy as np
import pytest

from csilink.channel.channels import Channels
from csilink.channel.noise import unit_power
from csilink.codecs.manifest import Manifest
from csilink.errors import FileError
from csilink.panel import Panel
from csilink_cli.main import main
from csilink_data.band import Band
from csilink_data.link_set import LinkSet
from csilink_data.paths import centres
from csilink_data.rays import Antennas, Rays
from csilink_data.sets import stored, stored_file
from csilink_train import recorded
from csilink_train.derive import derive
from csilink_train.recorded import Recorded
from csilink_train.run import load_samples
from tests.channels import STORED, city, noise

OLD_RAYS = STORED / "format-2" / "rays.npz"
DUAL = Panel(4, 2, 2)
TINY = """
name = "tiny"
data = { links_per_round = 64, validation_links = 16 }
[recipe]
kind = "paper"
network = "mlp"
hidden = 8
schedule = { rounds = 1, batch = 32, learning_rate = 5e-3 }
"""


def samples_of(file, config=None, start_from=None, **options):
    return load_samples(derive(file.parent / "model", config, str(file), start_from, **options))


@pytest.mark.parametrize("panel", ["4x2", "4x2-dualpol"])
def test_a_list_trains_on_the_channels_that_the_same_options_write(cli, tmp_path, panel):
    options = f"--scene sample --panel {panel} --subbands 5 --subband-khz 2880 --points 2".split()
    for name in ("h.npy", "lists.npz"):
        cli("data", *options, "-o", tmp_path / name)
    written, lists = np.load(tmp_path / "h.npy"), LinkSet.load(tmp_path / "lists.npz")
    found = samples_of(tmp_path / "lists.npz").channels(lists)
    np.testing.assert_array_equal(found, written.reshape(229, 5, 8, -1))


def test_every_draw_has_the_lists_own_band(cli, rng, tmp_path):
    cli("data", "--scene", "sample", "--subband-khz", 1440, "-o", tmp_path / "lists.npz")
    config = derive(tmp_path / "model", None, str(tmp_path / "lists.npz"), None)
    plain = config.data.model_copy(update={"augment": False, "noisy_share": 0})
    samples = load_samples(config.model_copy(update={"data": plain}))
    wide = samples.held_out.links.channels(Panel(8, 4), 2 * centres(13))
    true = np.linalg.svd(wide)[2][:, :, 0].conj()
    for vectors in (samples.validation(), samples.observe(samples.held_out, rng, 1).true):
        assert abs(np.vecdot(vectors[:, 0], true)).min() > 0.999


def test_options_a_model_and_a_config_go_before_the_list(cli, tmp_path):
    file = tmp_path / "lists.npz"
    cli("data", "--scene", "sample", "--panel", "4x2", "--subbands", 5, "-o", file)

    def geometry(*base, **options):
        samples = samples_of(file, *base, **options)
        return str(samples.panel), *samples.band

    assert geometry(None, "universal") == geometry("paper") == ("4x2", 5, 720, 1)
    assert geometry(panel="2x2", subbands=3, subband_khz=180) == ("2x2", 3, 180, 1)
    assert geometry(None, "paper") == ("8x4", 13, 720, 1)
    (tmp_path / "tiny.toml").write_text(f'panel = "8x2-dualpol"{TINY}')
    assert geometry(str(tmp_path / "tiny.toml")) == ("8x2-dualpol", 5, 720, 1)


@pytest.mark.parametrize(
    ("scene", "antennas"),
    [
        ("indoor", Antennas(DUAL, slant=np.pi / 4)),
        ("umi", Antennas(DUAL, up=0.8, stack=4, tilt=np.radians(12), slant=np.pi / 4)),
    ],
)
def test_a_ray_list_keeps_its_scenes_antennas(tmp_path, scene, antennas):
    rays = Rays.load(OLD_RAYS)
    LinkSet(rays, scene, DUAL, Band()).save(tmp_path / "new.npz")
    told = samples_of(OLD_RAYS, panel=str(DUAL), scene=scene)
    for samples in (samples_of(tmp_path / "new.npz"), told):
        expected = unit_power(samples.training.links.sum(antennas, centres(13))[:, 0])
        np.testing.assert_allclose(samples.channels(samples.training), expected, atol=1e-5)


@pytest.mark.parametrize("file", [OLD_RAYS, STORED / "uma.npz", stored_file("sample")])
def test_lists_of_format_1_open_whole(file):
    lists = LinkSet.load(file)
    assert replace(lists, links=None) == LinkSet(None)
    with np.load(file) as arrays:
        assert arrays["format"] == 1
        expected = {name: arrays[name] for name in arrays if name not in ("format", "credit")}
    np.testing.assert_equal(dict(lists.links.packed()), expected)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"format": 3}, "formats 1 to 2, and not 3"),
        ({"aod": None}, "damaged"),
        ({"scene": "uma"}, "damaged"),
        ({"scene": "moon"}, "'moon' is unknown"),
    ],
)
def test_a_list_that_cannot_be_read_names_the_cause(tmp_path, changes, cause):
    with np.load(OLD_RAYS) as arrays:
        changed = {name: one for name, one in (dict(arrays) | changes).items() if one is not None}
    np.savez(tmp_path / "lists.npz", **changed)
    with pytest.raises(FileError, match=cause):
        LinkSet.load(tmp_path / "lists.npz")


def test_training_says_what_it_took_from_a_list(cli, capsys, tmp_path):
    (tmp_path / "tiny.toml").write_text(TINY)
    options = "--scene", "sample", "--panel", "4x2", "--subbands", 5, "--subband-khz", 1440
    cli("data", *options, "-o", tmp_path / "new.npz")

    def said(file, folder):
        words = "train", "--config", tmp_path / "tiny.toml", "--data", file, "-o", tmp_path / folder
        assert main(list(map(str, words))) == 0
        return re.search("Training on .*", capsys.readouterr().err)[0]

    assert "sample, for the panel 4x2 and 5 subbands of 1440 kHz" in said(tmp_path / "new.npz", "a")
    assert (Manifest.read(tmp_path / "a").panel, Manifest.read(tmp_path / "a").subbands) == (
        "4x2",
        5,
    )
    assert "does not state its band" in said(stored_file("sample"), "b")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("train --data RAYS --panel 4x2-dualpol", "does not state its scene"),
        ("train --data RAYS --scene florence", "No ray list is of 'florence'"),
        ("train --data RAYS --ports down", "--ports is for a file of channels"),
        ("train --data cities --subband-size 4", "--subband-size is for a file of channels"),
        ("train --data cities --scene indoor", "--scene is only for a ray list"),
        ("train --data small.npz --scene indoor", "--scene is only for a ray list"),
        ("train --from universal --zero-nan", "--zero-nan is for a file of channels"),
        ("train --from universal --subband-khz 180", "draws its own bands"),
        ("train --data h.npy --panel 8x4 --subband-khz 180", "are for lists"),
        ("study --quick --layout sionna", "--layout is for a file of channels"),
        ("study --quick --panel 4x2", "4x2"),
        ("study --quick --data small.npz", "is for the panel 4x2"),
        ("data --scene sample --subbands 273", "--points"),
    ],
)
def test_no_option_goes_unheard(cli_error, tmp_path, monkeypatch, words, cause):
    monkeypatch.chdir(tmp_path)
    np.save("h.npy", city())
    LinkSet(stored("sample"), "sample", Panel(4, 2), Band()).save(tmp_path / "small.npz")
    words = [OLD_RAYS if word == "RAYS" else word for word in words.split()]
    assert cause in cli_error(*words, "-o", "out.npz")
    assert not (tmp_path / "out.npz").exists()


@pytest.mark.parametrize(("most", "stride"), [(700, 1), (234, 3), (20, 35), (2, 350)])
def test_a_large_file_is_thinned_evenly_to_the_cap(rng, monkeypatch, most, stride):
    array = noise(rng, 700, 13, 2, 4)
    monkeypatch.setattr(recorded, "MAX_BYTES", most * array[0].nbytes)
    monkeypatch.setattr(recorded, "LEAST_LINKS", 1)
    kept = Recorded.read(Channels.of(array), Panel(2, 2), 13).matrices
    assert len(kept) <= most
    np.testing.assert_array_equal(kept, unit_power(array[::stride]))
