"""The format's pages are enough: a decoder that follows them reads what csilink reads."""

import ast
import json
from pathlib import Path

import numpy as np
import pytest

import csilink_zoo
from csilink import Decoder, Reports
from csilink.formats.slot import Slot
from csilink.registry import load_codec
from tests.channels import random_bits
from tests.format.plain.link import Reader, StreamReader
from tests.format.vectors import (
    CASES,
    FOLDER,
    LOST,
    STREAM,
    SUBBANDS,
    UNIVERSAL,
    assert_stored,
    stem,
)

ZOO = Path(csilink_zoo.__file__).parent
ONE_GEOMETRY = [(case[0], stem(*case).name) for case in CASES if (ZOO / case[0]).exists()]


def stored(name):
    return json.loads((FOLDER / f"{name}.json").read_text())


def test_the_plain_decoder_imports_nothing_of_csilink():
    imported = set()
    for file in Path(__file__).with_name("plain").glob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                imported |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and node.level != 1:
                imported.add(node.module)
    assert imported == {"hashlib", "json", "numpy", "onnxruntime"}


@pytest.mark.parametrize(("model", "name"), [*ONE_GEOMETRY, ("macro-8x2-dualpol", "mixed")])
def test_it_reads_the_models_of_one_geometry(model, name):
    reports = stored(name)
    precoders = Reader(ZOO / model, reports).read(reports)["precoders"]
    np.testing.assert_allclose(precoders[:, SUBBANDS], np.load(FOLDER / f"{name}.npy"), atol=1e-4)


@pytest.mark.parametrize("name", UNIVERSAL)
def test_it_reads_universal(name):
    reports = stored(name)
    assert_stored(name, [Reader(ZOO / "universal", reports).read(reports)])


def test_it_reads_the_stream_which_has_every_kind_of_report():
    steps = stored(STREAM)["steps"]
    reader, read, met = StreamReader(ZOO / "universal", steps[0]), [], set()
    for number, step in enumerate(steps):
        read.append(reader.read(step, LOST.get(number, [])))
        met |= {(ue.kind, ue.age) for ue in reader.ues}
    assert_stored(STREAM, read)
    kinds = {"restart", "predicted", "fresh", "stateless", "lost", "unread", "idle"}
    assert {kind for kind, _ in met} == kinds
    # After the NACK, and after the idle spell.
    assert met >= {("predicted", 4), ("predicted", 5)}


@pytest.mark.parametrize(
    ("panel", "subbands"),
    [("2x1", 1), ("1x1-dualpol", 2), ("1x3", 4), ("22x1", 2), ("3x2-dualpol", 5)],
)
def test_both_decoders_agree_on_a_stream_of_random_bits(panel, subbands, rng):
    """These reach sizes, ages and CQI offsets that the stored reports do not."""
    codec, receiver, reader = load_codec(None, panel, subbands), Decoder.load().stream(), None
    for step in range(20):
        rank = int(rng.integers(1, codec.max_rank + 1))
        bits = int(rng.choice([codec.budget(rank).least, 70, 400])) + 4 + 2 * subbands
        reports = Reports(
            codec.memory.pairing_id,
            rank,
            [random_bits(rng, bits) for _ in range(3)],
            bits=bits,
            panel=panel,
            subbands=subbands,
            cqi="subband",
            stream=Slot(id="", step=step, codec_id=codec.pairing_id, layers=codec.max_rank),
        )
        reader = reader or StreamReader(ZOO / "universal", reports.to_dict())
        own = vars(receiver.read(reports))
        for field, plain in reader.read(reports.to_dict()).items():
            np.testing.assert_allclose(plain, own[field], atol=1e-3, err_msg=field)
