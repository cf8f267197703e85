"""What the simulator checks before it starts Sionna."""

import subprocess
import sys

import numpy as np
import pytest

from csilink.errors import OptionError
from csilink_sim import CellSettings, Links, simulate
from tests.channels import noise


def test_importing_it_starts_neither_sionna_nor_pytorch():
    code = "import sys, csilink_sim; assert not {'sionna', 'torch'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("", "Give --step-ms"),
        ("--step-ms 5 --ues 8", "two drops of 8 UEs, and the channels have 12 links"),
        ("--step-ms 5 --delay-ms 3", "multiples of the step"),
        ("--step-ms 5 --delay-ms 40", "too short"),
        ("--step-ms 5 --ms 9", "too short"),
        ("--step-ms 5 --ms 4", "under one step of 5 ms"),
        ("--step-ms 5 --drops 4", "the file has 12"),
        ("--step-ms 5 --kmh 3", "cannot go with"),
        ("--step-ms 5 --noise-power nan", "noise_power"),
        ("--step-ms 5 --noise-power 1 --snr-db 10", "not both"),
        ("--step-ms 5 --network", "cannot go with"),
        ("--step-ms 5 --load 50", "is for --network"),
        ("--step-ms 5 --bs-dbm 40", "is for --network"),
        ("--step-ms 5 --slot-ms 0", "1 or 0.5 ms"),
    ],
)
def test_a_file_is_refused_with_the_cause(cli_error, rng, tmp_path, options, cause):
    np.save(file := tmp_path / "h.npy", noise(rng, 12, 24, 13, 1, 4))
    assert cause in cli_error("simulate", file, "--panel", "2x2", "--ues", 4, *options.split())


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--ports down", "--ports is for a file"),
        ("--truth-key h", "--truth-key is for a file"),
        ("--network --snr-db 10", "its own noise"),
        ("--tdd", "is for --network"),
        ("--network --ue-dbm 20", "is for --tdd"),
        ("--network --sites 3", "1, 7 or 19 sites"),
        ("--network --scene indoor", "has no network"),
        ("--network --load 50 --ues 4", "full buffers alone"),
        ("--network --load 50 --files-per-s 4", "not both"),
        ("--network --files-per-s 100 --ms 100000", "8,000 is the most"),
    ],
)
def test_a_scene_is_refused_with_the_cause(cli_error, options, cause):
    assert cause in cli_error("simulate", *options.split())


def test_the_step_is_the_links_own_in_python_too(rng):
    array = noise(rng, 12, 24, 13, 1, 4)
    with pytest.raises(TypeError, match="step_ms"):
        Links.of_channels(array, panel="2x2")
    with pytest.raises(OptionError, match="whole number"):
        Links.of_channels(array, panel="2x2", step_ms=0.5)
    with pytest.raises(OptionError, match="multiples of the step, 2 ms"):
        simulate(Links.of_channels(array, panel="2x2", step_ms=2), CellSettings(ues=4))
