"""Reports that were once sent must keep their meaning, on every machine and in every release.

Run `python -m tests.codecs.test_stored_reports` to store whatever is missing.
"""

import numpy as np
import pytest

from csilink import Decoder, Encoder, Reports, load_stream, save_stream
from tests import channels
from tests.format.vectors import (
    CASES,
    FOLDER,
    LOST,
    STREAMS,
    SUBBANDS,
    UNIVERSAL,
    assert_stored,
    stem,
    store,
)
from tests.moving import moving


@pytest.mark.parametrize("case", CASES, ids=str)
def test_stored_reports_decode_to_stored_precoders(case):
    precoders = Decoder.load(case[0]).decode(Reports.load(f"{stem(*case)}.json"))
    np.testing.assert_allclose(precoders[:, SUBBANDS], np.load(f"{stem(*case)}.npy"), atol=1e-4)


def test_a_stored_file_of_format_2_with_mixed_ranks_and_budgets():
    stored = FOLDER / "mixed"
    csi = Decoder.load().read(Reports.load(f"{stored}.json"))
    assert csi.rank.tolist() == [1, 3, 2]
    np.testing.assert_allclose(csi.precoders[:, SUBBANDS], np.load(f"{stored}.npy"), atol=1e-4)


@pytest.mark.parametrize("name", UNIVERSAL)
def test_stored_reports_of_universal_keep_their_meaning(name):
    assert_stored(name, [vars(Decoder.load().read(Reports.load(FOLDER / f"{name}.json")))])


@pytest.mark.parametrize("name", STREAMS)
def test_a_stored_stream_keeps_its_meaning(name):
    assert_stored(name, received(load_stream(FOLDER / f"{name}.json")))


def received(steps):
    receiver = Decoder.load().stream()
    return [
        vars(receiver.read(step, lost=np.isin(range(len(step)), LOST.get(number, []))))
        for number, step in enumerate(steps)
    ]


def sent():
    """UE 0 walks, UE 1 drives, UE 2 is idle for a while and jumps, and UE 3 never stays put."""
    panel, subbands, count = "4x2-dualpol", 8, 32
    walking = moving(count, ues=2 * count, panel=panel, subbands=subbands)
    steps = walking[[0, 1, 20, 3]]
    steps[1] = moving(count, kmh=30, ues=4, panel=panel, subbands=subbands)[1]
    steps[2, 9:13], steps[2, 16:], steps[3] = 0, walking[50, 16:], walking[::2, 0]
    sender = Encoder.load(panel=panel).stream(refresh=24)
    for number in range(count):
        bits = 48 if number < 9 else [120, 64, 90, 75] if number < 28 else 300
        rank = 2 if number in (0, 1, 2, 18, 19, 20) else 1 if number < 27 else 3
        yield sender.encode(steps[:, number], bits=bits, rank=rank, subbands=subbands)
        if ues := LOST.get(number - 2):
            sender.lost(np.isin(range(len(steps)), ues), ago=2)


def store_what_is_missing():
    for model, bits, rank in CASES:
        if not stem(model, bits, rank).with_suffix(".json").exists():
            some = (channels.macro() if "dualpol" in model else channels.city())[:40:10]
            if (panel := Encoder.load(model).panel).ports > 32:
                some = moving(1, ues=4, panel=panel)[:, 0]
            reports = Encoder.load(model).encode(some, bits, rank)
            reports.save(f"{stem(model, bits, rank)}.json")
            np.save(stem(model, bits, rank), Decoder.load(model).decode(reports)[:, SUBBANDS])
    for name, (panel, subbands, options) in UNIVERSAL.items():
        if not (file := FOLDER / f"{name}.json").exists():
            some = moving(1, ues=len(options["bits"]), panel=panel, subbands=subbands)[:, 0]
            reports = Encoder.load(panel=panel).encode(some, subbands=subbands, **options)
            reports.save(file)
            store(name, [vars(Decoder.load().read(reports))])
    for name, former in STREAMS.items():
        if not (former or (file := FOLDER / f"{name}.json").exists()):
            save_stream(file, sent())
            store(name, received(load_stream(file)))


if __name__ == "__main__":
    store_what_is_missing()
