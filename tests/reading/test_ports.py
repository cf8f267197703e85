import numpy as np
import pytest

from csilink import Encoder, read_channels
from csilink.channel.ports import permutation
from csilink.errors import ChannelError
from csilink.panel import Panel
from tests.channels import macro, noise


@pytest.mark.parametrize(
    ("panel", "order", "expected"),
    [
        ("3x2", "up", None),
        ("3x2", "down", [1, 0, 3, 2, 5, 4]),
        ("3x2", "across-bottom", [0, 3, 1, 4, 2, 5]),
        ("3x2", "across-top", [3, 0, 4, 1, 5, 2]),
        ("2x2-dualpol", "down", None),
        ("2x2-dualpol", "up-paired", [2, 0, 6, 4, 3, 1, 7, 5]),
        ("2x1", "1,0", [1, 0]),
    ],
)
def test_an_order_lists_the_users_number_of_each_port(panel, order, expected):
    assert permutation(order, Panel.parse(panel)) == expected


@pytest.mark.parametrize(
    ("panel", "order"), [("8x4", "across-bottom"), ("8x2-dualpol", "down-paired")]
)
def test_a_wrong_order_is_stopped_and_the_right_one_named(city, tmp_path, panel, order):
    channels = city if panel == "8x4" else macro()
    np.save(tmp_path / "h.npy", channels[..., np.argsort(permutation(order, Panel.parse(panel)))])
    with pytest.raises(ChannelError, match=f"--ports {order}"):
        read_channels(tmp_path / "h.npy", panel=panel)
    encoder = Encoder.load(f"etype2-c1-{panel}")
    named = encoder.encode(read_channels(tmp_path / "h.npy", panel=panel, ports=order))
    assert list(named) == list(encoder.encode(channels))
    assert len(read_channels(tmp_path / "h.npy", panel=panel, ports="up")) == len(channels)


def test_there_is_no_false_alarm(city, rng, tmp_path):
    few = [(city[rng.choice(len(city), 12)], "8x4") for _ in range(20)]
    few += [(macro()[rng.choice(48, 12, replace=False)], "8x2-dualpol") for _ in range(20)]
    for channels, panel in [*few, (noise(rng, 12, 13, 4, 32), "8x4"), (0 * city, "8x4")]:
        np.save(tmp_path / "h.npy", channels)
        assert len(read_channels(tmp_path / "h.npy", panel=panel)) == len(channels)
