"""Where no stored vector reaches, the plain decoder still reads what csilink reads."""

import itertools
import json
import shutil

import numpy as np
import pytest

from csilink import Calibration, Decoder, Encoder, Reports
from csilink.formats.slot import Slot
from csilink.registry import load_codec
from tests.channels import STORED, noise, random_bits
from tests.format.plain import catalog, folder, link, packets, pairing
from tests.format.plain.auto import Auto
from tests.format.plain.codebooks import codebooks
from tests.format.plain.panel import Panel
from tests.format.plain.stream import Stream
from tests.format.vectors import FOLDER, ZOO

GEOMETRIES = [
    ("2x2", 4), ("2x2-dualpol", 5), ("4x1-dualpol", 3), ("3x4", 7), ("16x1", 13),
    ("4x4-dualpol", 19), ("8x6", 12),
]  # fmt: skip


@pytest.fixture(scope="module")
def decoder():
    return Decoder.load()


def assert_same(plain, own, atol=1e-4):
    for field, value in plain.items():
        if value is None:
            assert getattr(own, field) is None, field
        else:
            assert value.shape == getattr(own, field).shape, field
            np.testing.assert_allclose(value, getattr(own, field), atol=atol, err_msg=field)


def assert_agree(codec, decoder, reports):
    assert codec.pairing_id == reports.pairing_id
    assert_same(link.read(codec, reports.to_dict()), decoder.read(reports))


def loads(name):
    try:
        load_codec(name)
    except ValueError:
        return False
    return True


def test_they_have_the_same_codebooks():
    families = ["beam", "type1", "type1b"] + [
        f"{family}-c{c}"
        for family in ("etype2", "adapted-etype2", "doppler4")
        for c in range(1, 10)
    ]
    sides = (1, 2, 3, 4, 6, 8, 12, 16, 32)
    for panel in itertools.starmap(Panel, itertools.product((1, 2), sides, sides)):
        plain = {codebook.name for codebook in codebooks(panel, 13)}
        names = {f"{family}-{panel}" for family in families}
        assert plain & names == set(filter(loads, names)), panel


@pytest.mark.parametrize(("panel", "subbands"), GEOMETRIES)
def test_they_agree_on_every_codebook_at_every_rank(panel, subbands, decoder, rng):
    for codebook in codebooks(Panel.named(panel), subbands):
        own, encoder = load_codec(codebook.name), Encoder.load(codebook.name)
        ranks = [rank for rank in (1, 2, 3, 4) if codebook.inner.longest(rank)]
        assert ranks[-1] == own.max_rank
        for rank in ranks:
            budget, channels = own.budget(rank), noise(rng, 1, subbands, 4, codebook.panel.ports)
            assert codebook.inner.longest(rank) == budget.most
            for bits in {budget.least, budget.most}:
                assert_agree(codebook, decoder, encoder.encode(channels, bits, rank))


def test_they_agree_where_terms_cancel(decoder):
    """Row 0 has the coefficient 1 at tap 0, and −1 at another tap."""
    (codebook,) = [c for c in codebooks(Panel(2, 8, 2), 13) if c.name.startswith("etype2-c1")]
    report = "01 0000 0000000 0 1111 00000000 100010000000000 111 1000 0".replace(" ", "")
    np.testing.assert_allclose(codebook.read(report, 1)[0, :, 0], np.eye(32)[0], atol=1e-6)
    assert_agree(codebook, decoder, Reports(codebook.pairing_id, 1, [report]))


@pytest.mark.parametrize(("panel", "subbands"), GEOMETRIES)
def test_auto_changes_its_codebook_at_the_same_budgets(panel, subbands, decoder, rng):
    auto = Auto(catalog.model(ZOO / "universal", panel, subbands))
    own, channels = (
        load_codec("auto", panel, subbands),
        noise(rng, 1, subbands, 4, auto.panel.ports),
    )
    for rank in (1, 2, 3, 4):
        longest = {codebook.inner.longest(rank) for codebook in auto.codebooks} - {None}
        least = max(own.budget(rank).least, min(longest) + 1)
        for bits in {max(length + more, least) for length in longest for more in (0, 1)}:
            sent = Encoder.load(auto.codebook(bits - 1, rank).name).encode(channels, rank=rank)
            report = ("1" + sent.bitstrings[0]).ljust(bits, "0")
            geometry = {"panel": panel, "subbands": subbands}
            reports = Reports(own.pairing_id, rank, [report], bits=bits, **geometry)
            assert_agree(auto, decoder, reports)


def test_they_agree_on_a_short_body_that_auto_fills_out(decoder, rng):
    auto = Auto(catalog.model(ZOO / "urban-8x4"))
    reports = Reports(auto.pairing_id, 1, ["0" + random_bits(rng, 23) + "0"], bits=25)
    assert_agree(auto, decoder, reports)


@pytest.mark.parametrize("name", ["mixed", "universal-auto"])
def test_the_plain_decoder_reads_packets_of_format_2(name):
    reports = Reports.load(FOLDER / f"{name}.json")
    fields = {"cqi": None} | reports.to_dict()
    names = fields.keys() & {"format", "bits", "rank", "max_rank", "cqi"}
    assert [packets.unpack(packet) for packet in reports.to_bytes()] == [
        (report, {name: link.option(fields, name, number) for name in names})
        for number, report in enumerate(reports.bitstrings)
    ]


@pytest.mark.parametrize(
    "change",
    [
        {"port_order": "é"},
        {"parameters": {"latent_lengths": [4, 6], "coded_from": 15, "coefficients": 8}},
        {"format": 2, "unpaired": ["encoder.onnx", "coded_from"]},
    ],
)
def test_they_agree_on_a_folders_pairing_id(change, tmp_path):
    path = shutil.copytree(STORED / "format-1" / "trained", tmp_path / "model")
    manifest = folder.manifest(path) | change
    manifest["pairing_id"] = pairing.of_folder(manifest)
    (path / "manifest.json").write_text(json.dumps(manifest))
    assert load_codec(path).pairing_id == manifest["pairing_id"]


@pytest.mark.parametrize(
    "name", ["doppler4-c3-4x2-sb5", "etype2-c3-4x2-sb5", "universal", "auto:universal"]
)
def test_they_agree_on_a_stream_with_losses_and_idle_spells(name, decoder, rng):
    sender, receiver, stream = Encoder.load(name, "4x2").stream(refresh=7), decoder.stream(), None
    channels = noise(rng, 3, 5, 4, 8)
    for step in range(13):
        channels = channels + noise(rng, *channels.shape) / 5
        busy = np.array([True, not 4 <= step <= 6, step != 2])[:, None, None, None]
        rank = {"rank": "auto"} if step > 10 else {"rank": [3, 1, 2][step % 3]}
        reports = sender.encode(channels * busy, bits=120, snr_db=15, cqi="subband", **rank)
        if stream is None:
            model = catalog.model(ZOO / "universal", "4x2", 5)
            stream = Stream(catalog.find(reports.stream.codec_id, model))
        assert stream.pairing_id == reports.pairing_id
        lost = [0] if step in (0, 7, 8) else []
        own = receiver.read(reports, np.isin(range(3), lost))
        assert_same(stream.read(reports.to_dict(), lost), own)


@pytest.mark.parametrize("name", ["doppler4-c3-4x2-sb5", "universal", "auto:universal"])
def test_they_agree_on_ues_that_come_go_and_report_now_and_then(name, decoder, rng):
    sender, receiver = Encoder.load(name, "4x2").stream(bits=150, monitor=True), decoder.stream()
    channels, every, stream = noise(rng, 4, 5, 4, 8), np.array([1, 2, 3, 6]), None
    for step in range(24):
        channels = channels + noise(rng, *channels.shape) / 5
        rows, ranks = rng.permutation(4)[:3], rng.integers(1, 2 + step // 8, 3)
        missing, lost = rng.random((2, 3)) < 0.15
        options = {"ues": 10 * rows, "missing": missing, "every": every[rows], "rank": ranks}
        reports = sender.encode(channels[rows], **options)
        if stream is None:
            model = catalog.model(ZOO / "universal", "4x2", 5)
            stream = Stream(catalog.find(reports.stream.codec_id, model))
        own = receiver.read(reports, lost)
        assert_same(stream.read(reports.to_dict(), np.flatnonzero(lost)), own)
        sender.lost(~own.fresh)
        sender.drop([0] if step == 12 else [])


def test_they_agree_on_a_calibrated_array_in_another_port_order(rng):
    gains_db, phases, slopes = (rng.normal(size=(3, 8)) * [[8], [3], [0.1]]).tolist()
    layout = {"panel": "4x2", "ports": rng.permutation(8).tolist(), "edges": [0, 4, 8, 12, 16, 18]}
    file = layout | {"gains_db": gains_db, "phases": phases, "slopes": slopes}
    array, codec = Calibration(**file), catalog.model(ZOO / "universal", "4x2", 5)
    encoder, decoder = Encoder.load(calibration=array), Decoder.load(calibration=array)
    channels = noise(rng, 3, 18, 4, 8)
    options = {"bits": 150, "rank": 3, "ports": layout["ports"], "subband_size": 4}
    reports = encoder.encode(channels, **options)
    assert_same(link.read(codec, reports.to_dict(), [file]), decoder.read(reports))
    sender, receiver, stream = encoder.stream(**options), decoder.stream(), Stream(codec)
    for _ in range(3):
        reports = sender.encode(channels + noise(rng, *channels.shape) / 5)
        assert_same(stream.read(reports.to_dict(), calibrations=[file]), receiver.read(reports))


def test_they_agree_on_the_quality_of_single_reports(decoder, rng):
    codec = catalog.model(ZOO / "universal", "4x2", 5)
    options = {"bits": [30, 60, 400], "snr_db": 5, "monitor": True}
    reports = Encoder.load(panel="4x2").encode(noise(rng, 3, 5, 4, 8), **options)
    assert_agree(codec, decoder, reports)
    assert packets.unpack(reports.to_bytes()[0])[1]["monitor"]


@pytest.mark.parametrize(
    ("panel", "subbands"),
    [("2x1", 1), ("1x1-dualpol", 2), ("1x3", 4), ("22x1", 2), ("3x2-dualpol", 5), ("2x1", 37)],
)
@pytest.mark.parametrize("checked", [False, True])
def test_they_agree_on_a_stream_of_random_bits(panel, subbands, checked, decoder, rng):
    """These reach sizes, ages and CQI offsets that the stored reports do not."""
    codec, receiver = load_codec(None, panel, subbands), decoder.stream()
    stream = Stream(catalog.model(ZOO / "universal", panel, subbands))
    slot = {"id": "", "codec_id": codec.pairing_id, "memory": True, "ues": [0, 1, 2]}
    slot["layers"] = codec.max_rank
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
            stream=Slot(step=step, check=checked, **slot),
        )
        assert_same(stream.read(reports.to_dict()), receiver.read(reports), atol=1e-3)
