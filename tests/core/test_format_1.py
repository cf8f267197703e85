"""What the first release stored opens for ever. It made `stored/format-1`, which stays as it is."""

import hashlib
import json

import numpy as np
import pytest

from csilink import Decoder, Reports
from csilink.codecs.auto import auto
from csilink.codecs.codebooks.names import PANELS, Codebooks, codebook_names
from csilink.panel import Panel
from csilink.registry import Catalog, load_codec
from tests.channels import STORED
from tests.plugins import Ports, PortsCodec

OLD = STORED / "format-1"


@pytest.mark.parametrize("stem", ["short", "long", "auto"])
def test_a_users_own_model_decodes_its_reports(stem):
    precoders = Decoder(Catalog([OLD / "trained"])).decode(Reports.load(OLD / f"{stem}.json"))
    np.testing.assert_allclose(precoders, np.load(OLD / f"{stem}.npy"), atol=1e-4)


def test_a_reply_that_states_no_format_is_of_format_1():
    document = json.loads((OLD / "long.json").read_text())
    reply = {name: value for name, value in document.items() if name != "format"}
    assert Reports.from_json(json.dumps(reply)).to_dict() == document


def test_packets_are_read_once_they_are_told_their_rank_and_budget():
    reports = Reports.load(OLD / "long.json")
    packets = [bytes.fromhex(line) for line in (OLD / "long.hex").read_text().split()]
    assert reports.to_bytes() == packets
    assert list(Reports.from_bytes(packets, reports.pairing_id, 2, bits=70)) == list(reports)


def test_every_codebook_keeps_its_pairing_id():
    names = [name for panel in PANELS for n in range(20) for name in codebook_names(panel, n, 16)]
    entries = {entry.name: entry.pairing_id for entry in Codebooks().entries()}
    listed = json.dumps(sorted((entries[name], name) for name in names))
    assert hashlib.sha256(listed.encode()).hexdigest().startswith("c5c939fc0e2cfc1f")


def test_auto_around_a_model_of_one_panel_keeps_its_choice_of_codebooks():
    class Large(PortsCodec):
        name, pairing_id, learned, panel, subbands = "large", "0", True, Panel(8, 8), 13

    assert auto(Large()).codebook(1024, 1).name == "adapted-etype2-c8-8x8"
    assert load_codec(auto(Ports()), "8x8").codebook(1024, 1).name == "etype2-c8-8x8"
