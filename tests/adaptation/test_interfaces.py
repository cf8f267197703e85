"""Rank and CQI through the command, and the call for Sionna's tensors."""

import numpy as np
import pytest
from scipy.io import loadmat

from csilink import Decoder, Encoder, Reports
from csilink.errors import ChannelError, OptionError
from csilink.sionna import precoding_matrices


def test_the_command_writes_what_python_does(cli, city, tmp_path):
    snr_db = np.linspace(-15.5, 20, 16)
    np.save(tmp_path / "h.npy", city[:16])
    np.savetxt(tmp_path / "snr.txt", snr_db)
    options = "--panel", "8x4", "--rank", "auto", "--max-rank", 3, "--cqi", "subband"
    noise = "--snr-db", tmp_path / "snr.txt", "--denoise-snr-db", -2.5
    cli("encode", tmp_path / "h.npy", *options, *noise, "-o", tmp_path / "r.json")
    reports = Encoder.load(panel="8x4").encode(
        city[:16], rank="auto", max_rank=3, cqi="subband", snr_db=snr_db, denoise_snr_db=-2.5
    )
    assert Reports.load(tmp_path / "r.json") == reports
    csi = Decoder.load().read(reports)
    for name in ("w.npy", "w.npz", "w.mat"):
        cli("decode", tmp_path / "r.json", "-o", tmp_path / name)
    np.testing.assert_array_equal(np.load(tmp_path / "w.npy"), csi.precoders)
    matlab = loadmat(tmp_path / "w.mat", squeeze_me=True)
    with np.load(tmp_path / "w.npz") as stored:
        for name, other in (("precoders", "W"), ("rank", "ri"), ("cqi",) * 2, ("subband_cqi",) * 2):
            np.testing.assert_array_equal(stored[name], getattr(csi, name))
            np.testing.assert_array_equal(matlab[other], getattr(csi, name))


def test_the_command_names_what_auto_lacks(cli_error, city_file, tmp_path):
    options = "--panel", "8x4", "--rank", "auto", "-o", tmp_path / "r.json"
    assert "snr_db" in cli_error("encode", city_file, *options)


def test_sionnas_tensor_gives_each_subcarrier_its_subbands_precoder(city):
    links = city[:6].repeat([3] * 4 + [2] * 9, axis=1)
    h = np.zeros((3, 2, 4, 1, 32, 2, 30), np.complex64)
    h[..., 1, :] = links.reshape(3, 2, 30, 4, 1, 32).transpose(0, 1, 3, 4, 5, 2)
    encoder = Encoder.load(panel="8x4")
    g = precoding_matrices(h, encoder, symbol=1, rank=2)
    own = Decoder.load().decode(encoder.encode(links, rank=2, ports="down", subbands=13))
    assert g.shape == (3, 1, 2, 30, 32, 4)
    np.testing.assert_array_equal(g[1, 0, 0, 12::2, :, 2:], own[3, 4:])
    with pytest.raises(ChannelError, match="Sionna's channels have the axes"):
        precoding_matrices(h[0], encoder)
    with pytest.raises(OptionError, match="stream_management"):
        precoding_matrices(h.repeat(2, axis=3), encoder)
