"""The format's pages are enough: a decoder that follows them reads the stored vectors."""

import ast
import json
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.channels import STORED
from tests.format.plain import catalog, folder, link, packets, pairing
from tests.format.plain.stream import Stream
from tests.format.vectors import (
    CASES,
    FOLDER,
    LOST,
    STREAMS,
    SUBBANDS,
    UNIVERSAL,
    ZOO,
    assert_stored,
    stem,
)

FORMAT_1 = STORED / "format-1"
ONE_GEOMETRY = [*(stem(*case).name for case in CASES), "mixed"]


def stored(name, where=FOLDER):
    return json.loads((where / f"{name}.json").read_text())


def universal(reports):
    model = catalog.model(ZOO / "universal", reports["panel"], reports["subbands"])
    return catalog.find(reports.get("stream", {}).get("codec_id", reports["pairing_id"]), model)


def test_the_plain_decoder_imports_nothing_of_csilink():
    imported = set()
    for file in Path(__file__).with_name("plain").glob("*.py"):
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                imported |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and node.level != 1:
                imported.add(node.module)
    assert imported - sys.stdlib_module_names == {"numpy", "onnxruntime"}


def test_no_stored_vector_is_left_out():
    assert {file.stem for file in FOLDER.iterdir()} == {*ONE_GEOMETRY, *UNIVERSAL, *STREAMS}


@pytest.mark.parametrize("file", sorted(ZOO.glob("*/manifest.json")), ids=lambda f: f.parent.name)
def test_it_computes_a_folders_pairing_id(file):
    manifest = folder.manifest(file.parent)
    assert pairing.of_folder(manifest) == manifest["pairing_id"]


@pytest.mark.parametrize("name", ONE_GEOMETRY)
def test_it_reads_the_codebooks_and_the_models_of_one_geometry(name):
    reports = stored(name)
    model = "paper" if "paper" in name else "urban-8x4" if "8x4" in name else "macro-8x2-dualpol"
    model = "universal" if name.startswith("type1") and "panel" in reports else model
    geometry = reports.get("panel"), reports.get("subbands")
    codec = catalog.find(reports["pairing_id"], catalog.model(ZOO / model, *geometry))
    precoders = link.read(codec, reports)["precoders"]
    np.testing.assert_allclose(precoders[:, SUBBANDS], np.load(FOLDER / f"{name}.npy"), atol=1e-4)


@pytest.mark.parametrize("name", ["short", "long", "auto"])
def test_it_reads_a_trained_model_of_format_1(name):
    reports = stored(name, FORMAT_1)
    codec = catalog.find(reports["pairing_id"], catalog.model(FORMAT_1 / "trained"))
    precoders = link.read(codec, reports)["precoders"]
    np.testing.assert_allclose(precoders, np.load(FORMAT_1 / f"{name}.npy"), atol=1e-4)


def test_it_reads_packets_of_format_1():
    read = [packets.unpack(bytes.fromhex(x)) for x in (FORMAT_1 / "long.hex").read_text().split()]
    assert read == [(report, {"format": 1}) for report in stored("long", FORMAT_1)["reports"]]


@pytest.mark.parametrize("name", UNIVERSAL)
def test_it_reads_universal(name):
    reports = stored(name)
    assert_stored(name, [link.read(universal(reports), reports)])


@pytest.mark.parametrize(("name", "former"), STREAMS.items())
def test_it_reads_a_stream_which_has_every_kind_of_report(name, former):
    steps = stored(name)["steps"]
    stream = Stream(universal(steps[0]), former)
    assert stream.pairing_id == steps[0]["pairing_id"]
    assert_stored(name, [stream.read(step, LOST.get(n, [])) for n, step in enumerate(steps)])
    kinds = {"restart", "predicted", "fresh", "stateless", "lost", "unread", "idle"}
    assert {kind for kind, _ in stream.met} == kinds
    # After the NACK, and after the idle spell.
    assert stream.met >= {("predicted", 4), ("predicted", 5)}
