import json
import shutil
from pathlib import Path

import pytest

import csilink_zoo
from csilink.codecs.manifest import Manifest
from csilink.errors import ModelError, OptionError, PairingError, UnknownModelError
from csilink.panel import Panel
from csilink.registry import Catalog, load_codec

ZOO = Path(csilink_zoo.__file__).parent


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(ZOO / "paper", tmp_path / "copy")


def test_a_folder_works_wherever_a_name_does(folder):
    assert load_codec(folder).pairing_id == load_codec("paper").pairing_id
    assert load_codec(f"auto:{folder}").pairing_id == load_codec("auto:paper").pairing_id


def test_a_changed_file_is_refused(folder):
    with (folder / "decoder.onnx").open("ab") as stream:
        stream.write(b"\0")
    with pytest.raises(ModelError, match=r"decoder\.onnx does not match"):
        load_codec(folder)


def test_a_changed_meaning_is_refused(folder):
    manifest = json.loads((folder / "manifest.json").read_text())
    manifest["parameters"]["value_bits"] = 5
    (folder / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(ModelError, match="was edited"):
        load_codec(folder)


def test_two_versions_of_a_model_are_held_side_by_side(folder):
    manifest = Manifest.read(folder)
    manifest.parameters["system"] = "universalnet"
    manifest.write(folder, manifest.contents(folder))
    catalog, old = Catalog([str(folder), "paper"]), load_codec("paper").pairing_id
    assert catalog.by_name("paper").pairing_id == manifest.pairing_id != old
    assert catalog.by_pairing_id(old).pairing_id == old


def test_a_catalog_takes_no_paths_and_only_its_own_models(folder):
    for catalog, name in [(Catalog(), str(folder)), (Catalog(["paper"]), "urban-8x4")]:
        with pytest.raises(UnknownModelError):
            catalog.by_name(name)
    with pytest.raises(PairingError):
        Catalog(["paper"]).by_pairing_id(load_codec("urban-8x4").pairing_id)


def test_everything_shipped_is_found_by_a_pairing_id_of_its_own():
    codecs = [load_codec(model, model.panel or "4x2") for model in Catalog().listed()]
    codecs += [load_codec("etype2-c2-4x1-dualpol-sb7"), load_codec("etype2-c8-8x8-dualpol-sb18")]
    assert [Catalog().by_pairing_id(c.pairing_id).name for c in codecs] == [c.name for c in codecs]


@pytest.mark.parametrize(
    "name",
    [
        "etype2-c7-4x2-dualpol",
        "etype2-c1-8x4-sb20",
        "type1-5x1-dualpol",
        "type1-16x8-dualpol",
        "auto:beam-8x4",
    ],
)
def test_what_the_standard_lacks_is_unknown(name):
    with pytest.raises(UnknownModelError):
        load_codec(name)


@pytest.mark.parametrize("kind", ["etype2-c1", "doppler4-c1"])
def test_a_name_may_spell_out_13_subbands(kind):
    assert load_codec(f"{kind}-8x4-sb13").pairing_id == load_codec(f"{kind}-8x4").pairing_id


@pytest.mark.parametrize("subbands", [0, 38, 7.0, True])
def test_what_is_no_count_of_subbands_is_refused(subbands):
    with pytest.raises(OptionError, match="takes 1 to 37 subbands"):
        load_codec(None, "8x4", subbands)


def test_a_panel_of_three_polarisations_does_not_pass_for_one():
    with pytest.raises(OptionError, match="1 or 2 polarisations"):
        load_codec(None, Panel(8, 4, 3))


def test_shipped_networks_hold_no_source_paths():
    assert not [file for file in ZOO.glob("*/*.onnx") if b'.py"' in file.read_bytes()]
