"""A codec of any geometry, in a module of the current folder, through every command."""

import json
import sys

import numpy as np
import pytest

from tests import channels

MODULE = """
import numpy as np

from csilink.bits import from_text, pack, require_length, to_text, unpack
from csilink.codecs.base import Budget, Codec, Model, pairing_id


class Port(Codec):
    max_rank, norm = 1, 1

    def budget(self, rank):
        return Budget(least=8, default=8, most=8)

    def encode(self, vectors, bits, effort):
        return to_text(pack(abs(vectors).sum(axis=2).argmax(axis=2), [8]))

    def decode(self, reports, rank):
        require_length(reports, 8)
        ports = unpack(from_text(reports), [8]) % self.panel.ports
        columns = self.norm * np.eye(self.panel.ports, dtype=np.complex64)[ports]
        return columns[:, :, None].repeat(self.subbands, axis=2)


class BestPort(Model):
    name, pairing_id = "best-port", pairing_id("best port")

    def bind(self, panel, subbands):
        return Port()


class Loud(BestPort):
    def bind(self, panel, subbands):
        codec = Port()
        codec.norm = 2
        return codec
"""
MODEL = "--model", "my_ports:BestPort"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "my_ports.py").write_text(MODULE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    np.save("h.npy", channels.city("3x2", 7))


def test_it_encodes_decodes_and_is_scored(cli, cli_error):
    encode = "encode", "h.npy", "-o", "r.json", *MODEL
    assert "--panel" in cli_error(*encode, "--subbands", 7)
    assert "--subbands 7" in cli_error(*encode, "--panel", "3x2")
    cli(*encode, "--panel", "3x2", "--subbands", 7)
    assert "--model" in cli_error("decode", "r.json", "-o", "w.npy")
    cli("decode", "r.json", "-o", "w.npy", *MODEL)
    summary = json.loads(
        cli("evaluate", "h.npy", *MODEL, "--panel", "3x2", "--subbands", 7, "--json")
    )
    expected = channels.plain_sgcs(np.load("h.npy"), np.load("w.npy")).mean()
    assert summary["results"][0]["sgcs"] == pytest.approx(expected, abs=1e-4)


def test_models_shows_it_with_and_without_a_panel(cli):
    assert cli("models", *MODEL).splitlines()[1].split()[:3] == ["best-port", "any", "1-37"]
    bound = cli("models", *MODEL, "--panel", "3x2", "--subbands", 7).splitlines()[1]
    assert bound.split()[:6] == ["best-port", "3x2", "7", "1", "8", "8"]


def test_check_passes_it_and_fails_a_faulty_one(cli, cli_error):
    findings = json.loads(cli("check", "my_ports:BestPort", "--json"))
    assert {finding["fault"] for finding in findings} == {None}
    assert "my_ports:Loud failed" in cli_error("check", "my_ports:Loud", "--panel", "4x2")
