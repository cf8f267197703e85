import pytest

from csilink_cli.main import main


@pytest.mark.parametrize(
    ("options", "output", "noted"),
    [(["--snr-db", 5], "w.npy", True), (["--snr-db", 5], "w.npz", False), ([], "w.npy", False)],
)
def test_decode_says_so_only_if_its_output_drops_a_cqi(
    cli, capsys, city_file, tmp_path, options, output, noted
):
    cli("encode", city_file, "--panel", "8x4", *options, "-o", tmp_path / "r.json")
    assert main(["decode", str(tmp_path / "r.json"), "-o", str(tmp_path / output)]) == 0
    assert ("write .npz or .mat" in capsys.readouterr().err) == noted
