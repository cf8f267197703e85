"""Whatever a refusal lists must work, and for ordinary files it lists the right reading alone."""

import re

import numpy as np
import pytest

from csilink import read_channels
from csilink.channel.observation import fit
from csilink.errors import ChannelError
from csilink.panel import Panel
from tests import channels
from tests.channels import noise, singular_vectors, through
from tests.reading.files import LAYOUTS, save_npy, save_v5

PANEL = Panel(8, 4)


def opened(file, only, **options):
    """The channels in the panel's own port order."""
    found = read_channels(file, panel=PANEL, model_subbands=only, **options)
    return fit(found, PANEL, only).ordered(np.asarray(found))


def advice(file, only, **options):
    """The options that the refusal lists, each set as keywords."""
    with pytest.raises(ChannelError) as refusal:
        opened(file, only, **options)
    return [
        {name.replace("-", "_"): int(value) if value.isdigit() else value for name, value in flags}
        for listed in re.findall(r"((?:--\S+ \S+ )+)\(", str(refusal.value))
        for flags in [re.findall(r"--(\S+) (\S+)", listed)]
    ]


@pytest.mark.parametrize(("frequencies", "subbands"), [(20, 20), (37, 37), (38, 13)])
def test_each_of_up_to_37_frequencies_is_advised_as_a_subband(tmp_path, frequencies, subbands):
    np.save(tmp_path / "h.npy", channels.city("8x4", frequencies)[:48])
    assert advice(tmp_path / "h.npy", None) == [{"subbands": subbands}]


def vectors(h):
    return singular_vectors(h)[..., 0]


def parts(h):
    return np.stack([h.real, h.imag], axis=-1)


# The frequencies, how a user saved them, and what the user first tried.
FILES = {
    "deepmimo": (13, LAYOUTS["deepmimo"], {}),
    "deepmimo of 64": (64, LAYOUTS["deepmimo"], {}),
    "deepmimo of 64, named": (64, LAYOUTS["deepmimo"], {"layout": "deepmimo"}),
    "sionna": (13, LAYOUTS["sionna"], {}),
    "quadriga": (13, LAYOUTS["quadriga"], {}),
    "quadriga, with the wrong axes": (13, LAYOUTS["quadriga"], {"axes": "report,subband,rx,tx"}),
    "64 frequencies": (64, np.asarray, {}),
    "48 frequencies": (48, np.asarray, {}),
    "swapped axes": (13, lambda h: h.swapaxes(1, 2), {}),
    "parts": (13, lambda h: parts(h).transpose(0, 4, 3, 2, 1), {}),
    "deepmimo's axes, with other ports": (13, lambda h: h.transpose(0, 2, 3, 1), {}),
    "interleaved": (52, lambda h: parts(h).transpose(0, 2, 3, 1, 4).reshape(48, 4, 32, -1), {}),
    "interleaved ports": (13, lambda h: parts(h).reshape(48, 13, 4, 64), {}),
    "real, then imaginary ports": (13, lambda h: np.concatenate([h.real, h.imag], axis=3), {}),
    "columns and rows": (52, lambda h: h.reshape(4, 12, 52, 4, 8, 4), {}),
    "times": (13, lambda h: h.reshape(3, 16, 13, 4, 32), {}),
    "reports last": (13, lambda h: h.transpose(3, 2, 1, 0), {}),
    "sionna's ports, squeezed": (
        13,
        lambda h: LAYOUTS["matlab"](h).transpose(1, 2, 0, 3),
        {"layout": "sionna"},
    ),
}


@pytest.mark.parametrize("only", [13, None])
@pytest.mark.parametrize("name", FILES)
def test_the_advice_gives_the_channels_that_were_saved(tmp_path, name, only):
    frequencies, saved, tried = FILES[name]
    true = channels.city(subbands=frequencies)[:48]
    save_v5(tmp_path / "h", H=saved(true))
    (listed,) = advice(tmp_path / "h", only, **tried)
    for options in (listed, tried | listed):
        np.testing.assert_array_equal(opened(tmp_path / "h", only, **options), true)


@pytest.mark.parametrize(
    ("saved", "tried"),
    [
        (np.asarray, {}),
        (np.asarray, {"axes": "report,subband,tx"}),
        (lambda v: v.mT, {}),
        (lambda v: v.mT, {"layout": "eigenvectors"}),
        (parts, {}),
        (lambda v: parts(v).reshape(len(v), -1), {"shape": "13,32,2"}),
    ],
)
def test_eigenvectors_come_back_as_themselves(city, tmp_path, saved, tried):
    true = vectors(city[:26])
    save_npy(tmp_path / "v", saved(true))
    (listed,) = advice(tmp_path / "v", 13, **tried)
    precoders = through("urban-8x4", read_channels(tmp_path / "v", **listed))[1]
    assert np.mean(abs(np.vecdot(true, precoders[..., 0])) ** 2) > 0.94


def test_many_eigenvectors_never_pass_for_one_channel(tmp_path):
    save_npy(tmp_path / "v", vectors(channels.city(subbands=8)[:26]))
    assert advice(tmp_path / "v", None) == [{"layout": "eigenvectors", "subbands": 8}]


def test_where_it_is_unsure_it_lists(rng, tmp_path):
    save_npy(tmp_path / "h", noise(rng, 30, 4, 8, 32))
    assert advice(tmp_path / "h", None) == [
        {"subbands": 4},
        {"axes": "report,rx,subband,tx", "subbands": 8},
    ]
    save_npy(tmp_path / "h", noise(rng, 13, 4, 32, 48))
    assert advice(tmp_path / "h", 13) == [
        {"layout": "deepmimo", "subbands": 13},
        {"axes": "report,rx,tx,subband", "subbands": 13},
        {"axes": "subband,rx,tx,report"},
    ]
    save_npy(tmp_path / "h", noise(rng, 26, 13, 32))
    assert advice(tmp_path / "h", 13) == [{"axes": "report,subband,tx"}, {"layout": "eigenvectors"}]


def test_matlabs_symbols_do_not_pass_for_frequencies(rng, tmp_path):
    save_v5(tmp_path / "h", H=noise(rng, 48, 14, 2, 32))
    assert advice(tmp_path / "h", 13, subbands=13) == [
        {"layout": "matlab", "subbands": 13},
        {"axes": "report,subband,rx,tx", "subbands": 13},
    ]


def test_a_file_must_be_told_any_count_but_13_or_its_models_own(rng, tmp_path):
    save_npy(tmp_path / "h", noise(rng, 5, 12, 2, 32))
    assert advice(tmp_path / "h", None) == [{"subbands": 12}]
    assert advice(tmp_path / "h", 13) == []
    assert fit(read_channels(tmp_path / "h"), PANEL, 12).subbands == 12
    assert fit(read_channels(tmp_path / "h").told(subband_size=5), PANEL).edges == (0, 5, 10, 12)


@pytest.mark.parametrize("only", [13, None])
def test_whatever_is_listed_for_any_shape_works(rng, tmp_path, only):
    followed = 0
    for number in range(60):
        shape = rng.permutation([32, *rng.choice([1, 2, 4, 12, 13, 28], rng.integers(1, 5))])
        array = noise(rng, *shape)
        save_v5(file := tmp_path / str(number), H=array.real if number % 3 == 0 else array)
        tried = {"layout": [None, None, "sionna", "eigenvectors"][number % 4]}
        try:
            opened(file, only, **tried)
        except ChannelError:
            for listed in advice(file, only, **tried):
                assert opened(file, only, **tried | listed).shape[3] == 32
                assert "layout" in listed or not tried["layout"]
                followed += 1
    assert followed > 20
