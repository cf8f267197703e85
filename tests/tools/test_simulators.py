"""The manual's recipes for other simulators, in Sionna PHY and in Octave."""

import subprocess

import numpy as np
import pytest
from scipy.io import loadmat, savemat

from csilink import Encoder, read_channels
from csilink.sionna import precoding_matrices
from tests.channels import plain_sgcs
from tests.manual import ROOT, blocks
from tests.reading.files import LAYOUTS

pytestmark = [pytest.mark.tools, pytest.mark.filterwarnings("ignore")]
SIMULATORS, CHANNELS = ROOT / "docs" / "simulators.md", ROOT / "docs" / "channels.md"
# Row k of the symbols lies in group k, and is multiplied by that group's layers × ports.
PRECODE = """
function [antSym, antInd] = nrPDSCHPrecode(carrier, portSym, portInd, W)
  for k = 1:size(W, 3), antSym(k, :) = portSym(k, :) * W(:, :, k); end
  antInd = portInd;
end
"""


def test_the_ldpc_link_works_and_fails_with_conjugated_precoders():
    def bler(code):
        scope = {}
        exec(code, scope)
        return scope["bler"]

    ((_, recipe),) = blocks(SIMULATORS, "py")
    assert bler(recipe) < 0.15
    assert bler(recipe.replace("matrices(h,", "matrices(h.conj(),")) > 0.5


def test_each_transmitter_gets_its_own_receivers_in_sionnas_shape():
    import torch
    from sionna.phy import ofdm
    from sionna.phy.mimo import StreamManagement

    # One plane wave a link, which leaves nothing to lose in the report.
    turns = np.random.default_rng(0).integers(8, size=(3, 4, 1, 2, 1, 1, 1))
    columns = np.arange(32).reshape(32, 1, 1) // 4
    h = torch.tensor(np.exp(2j * np.pi * turns * columns / 8) * np.ones((5, 40)))
    streams = StreamManagement(np.array([[0, 1], [1, 0], [1, 0], [0, 1]]), 2)
    g = precoding_matrices(h, Encoder.load("beam-8x4"), stream_management=streams)
    assert (g.shape, g.dtype) == ((3, 2, 5, 40, 32, 2), torch.complex128)
    theirs = ofdm.CBFPrecodedChannel(ofdm.ResourceGrid(5, 40, 15e3, 2, 2), streams, "double")
    expected = theirs(h, torch.ones(3, 2, dtype=torch.float64))
    np.testing.assert_allclose(
        abs(theirs.compute_effective_channel(h, g)), abs(expected), atol=1e-4
    )


def octave(code, folder):
    (folder / "recipe.m").write_text(f"1;\n{code}")
    done = subprocess.run(["octave-cli", "recipe.m"], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_matlab_saves_channels_and_precodes_with_what_comes_back(cli, city, tmp_path):
    (_, save), _ = blocks(CHANNELS, "matlab")
    given = LAYOUTS["matlab"](city[:48])
    savemat(tmp_path / "given.mat", {"pathGains": given})
    estimate = "nrPerfectChannelEstimate = @(carrier, gains, filters) gains;"
    octave(f"load given.mat; carrier = 0; pathFilters = 0; {estimate}\n{save}", tmp_path)
    options = "--panel", "8x4", "--layout", "matlab", "--rank", "auto", "--snr-db", 20
    cli("encode", tmp_path / "matlab.mat", *options, "--bits", 512, "-o", tmp_path / "reports.json")
    cli("decode", tmp_path / "reports.json", "-o", tmp_path / "W.mat")
    ranks = loadmat(tmp_path / "W.mat")["ri"][:, 0]
    ((_, precode),) = blocks(SIMULATORS, "matlab")
    for n in (ranks.argmin(), ranks.argmax()):
        # Send on the first layer alone.
        setup = (
            f"n = {n + 1}; carrier = 0; portInd = 0; portSym = ones(13, 1) * eye(1, {ranks[n]});"
        )
        octave(f"{PRECODE}{setup}\n{precode}save -v7 sent.mat antSym wtx", tmp_path)
        sent = loadmat(tmp_path / "sent.mat")
        assert sent["wtx"].shape == (ranks[n], 32, 13)
        np.testing.assert_allclose((abs(sent["wtx"]) ** 2).sum(axis=(0, 1)), 1, rtol=1e-5)
        link = np.asarray(read_channels(tmp_path / "matlab.mat", layout="matlab"))[n : n + 1]
        first = sent["antSym"][None, ..., None] * ranks[n] ** 0.5
        assert plain_sgcs(link, first) > 0.8


def test_the_quadriga_recipe_saves_a_file_that_is_read(city, tmp_path):
    _, (_, save) = blocks(CHANNELS, "matlab")
    savemat(tmp_path / "given.mat", {"given": LAYOUTS["quadriga"](city[:48])})
    octave(f"load given.mat; channel.fr = @(bandwidth, count) given;\n{save}", tmp_path)
    saved, given = (
        read_channels(tmp_path / name, layout="quadriga") for name in ("quadriga.mat", "given.mat")
    )
    np.testing.assert_array_equal(saved, given)
