import re

import numpy as np
import pytest

from csilink import Encoder, read_channels
from csilink.channel.channels import Channels
from csilink.channel.ports import permutation
from csilink.errors import ChannelError, OptionError
from csilink.panel import Panel
from csilink.reading.port_check import check_port_order
from tests.channels import macro, noise
from tests.reading.files import across


@pytest.mark.parametrize(
    ("panel", "order", "expected"),
    [
        ("3x2", "up", None),
        ("3x2", "down", [1, 0, 3, 2, 5, 4]),
        ("3x2", "across-bottom", [0, 3, 1, 4, 2, 5]),
        ("3x2", "across-top", [3, 0, 4, 1, 5, 2]),
        ("2x2-dualpol", "down", None),
        ("2x2-dualpol", "up-paired", [2, 0, 6, 4, 3, 1, 7, 5]),
        ("4x1-dualpol", "down-2x1-panels", [0, 1, 4, 5, 2, 3, 6, 7]),
        ("2x4", "up-1x2-panels", [0, 1, 4, 5, 2, 3, 6, 7]),
        ("2x2-dualpol", "up-paired-2x2-panels", [2, 0, 6, 4, 3, 1, 7, 5]),
        ("2x2-dualpol", "across-top-2x2-panels", [0, 4, 2, 6, 1, 5, 3, 7]),
        ("2x1", "1,0", [1, 0]),
    ],
)
def test_an_order_lists_the_users_number_of_each_port(panel, order, expected):
    assert permutation(order, Panel.parse(panel)) == expected


def test_panels_must_divide_the_array():
    with pytest.raises(OptionError, match="cannot be cut into 3x1 panels"):
        permutation("down-3x1-panels", Panel(8, 4))


def encoded(file, panel, **options):
    return Encoder.load(f"etype2-c1-{panel}").encode(read_channels(file, **options))


def test_a_layouts_order_is_laid_on_the_encoders_panel(tmp_path):
    # Sionna's order is the dual-polarised panel's own, and is not that of 8x4.
    np.save(tmp_path / "h.npy", macro().transpose(0, 2, 3, 1)[:, :, None, :, None])
    reports = encoded(tmp_path / "h.npy", "8x2-dualpol", layout="sionna")
    assert reports == Encoder.load("etype2-c1-8x2-dualpol").encode(macro())


def test_channels_that_were_read_for_one_panel_go_on_no_other(city_file):
    with pytest.raises(OptionError, match="read for the panel 8x4, not 8x2-dualpol"):
        Encoder.load("etype2-c1-8x2-dualpol").encode(read_channels(city_file, panel="8x4"))


@pytest.mark.parametrize(
    ("panel", "order"),
    [
        ("8x4", "across-bottom"),
        ("8x4", "down-1x2-panels"),
        ("8x2-dualpol", "down-paired"),
        ("8x2-dualpol", "across-top-paired"),
        ("8x2-dualpol", "down-2x1-panels"),
        ("8x2-dualpol", "up-paired-2x1-panels"),
    ],
)
def test_a_wrong_order_is_stopped_and_the_right_one_listed(city, tmp_path, panel, order):
    channels, file = city if panel == "8x4" else macro(), tmp_path / "h.npy"
    np.save(file, channels[..., np.argsort(permutation(order, Panel.parse(panel)))])
    with pytest.raises(ChannelError) as refusal:
        encoded(file, panel)
    listed = re.findall(r"--ports ([\w-]+)", str(refusal.value))
    orders = [permutation(name, Panel.parse(panel)) for name in listed]
    assert permutation(order, Panel.parse(panel)) in orders
    expected = Encoder.load(f"etype2-c1-{panel}").encode(channels)
    assert list(encoded(file, panel, ports=order)) == list(expected)
    assert len(encoded(file, panel, ports="up")) == len(channels)


def test_there_is_no_false_alarm(city, rng):
    few = [(city[rng.choice(len(city), 12)], "8x4") for _ in range(20)]
    few += [(macro()[rng.choice(48, 12, replace=False)], "8x2-dualpol") for _ in range(20)]
    snapshots = across(city[:3]).repeat(50, axis=0) * noise(rng, 150, 1, 1, 1)
    plain = [noise(rng, 99, 13, 4, 32), 0 * city, snapshots, 1e-200 * city.astype(complex)]
    for channels, panel in [*few, *((one, "8x4") for one in plain)]:
        check_port_order(Channels.of(channels), Panel.parse(panel))


@pytest.mark.parametrize("order", ["down-paired", "across-top-paired", "down-2x1-panels"])
def test_a_much_stronger_beam_stops_a_wrong_order_on_few_links(order):
    panel = Panel(2, 2, 2)
    channels = macro().reshape(48, 13, 4, 2, 8, 2)[:20, ..., :2, :].reshape(20, 13, 4, 8)
    check_port_order(Channels.of(channels), panel)
    with pytest.raises(ChannelError, match=f"--ports {order}"):
        check_port_order(Channels.of(channels[..., np.argsort(permutation(order, panel))]), panel)


@pytest.mark.parametrize("columns", [2, 4, 8])
def test_indoor_channels_pass_in_quadrigas_order(rng, tmp_path, columns):
    # Paths spread widely in azimuth, and are alike in both polarisations. Read as two arrays
    # of half the width, they would put more power in one beam.
    azimuth = rng.uniform(-0.3, 0.3, (60, 1, 1)) + rng.laplace(0, 0.2, (60, 30, 1))
    steering = np.exp(1j * np.pi * np.sin(azimuth) * np.arange(columns).repeat(4))
    ports = steering * np.tile(1 + 0.1 * noise(rng, 60, 30, 2), 2 * columns)
    channels = (noise(rng, 60, 26, 30) @ ports).reshape(60, 13, 2, -1)
    np.save(tmp_path / "h.npy", channels.transpose(2, 3, 1, 0))
    assert len(encoded(tmp_path / "h.npy", f"{columns}x2-dualpol", layout="quadriga")) == 60
