import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from csilink import Decoder, Encoder, Reports, evaluate
from csilink.codecs.base import Budget
from csilink.conformance import check
from csilink.errors import MalformedReportError, ModelError, UnknownModelError
from csilink.panel import Panel
from csilink.registry import Catalog, load_model
from tests.channels import plain_sgcs
from tests.plugins import Ports, PortsCodec

ROOT = Path(__file__).parents[2]
MANUAL = (ROOT / "docs" / "architecture.md").read_text()
BEST_PORT = re.search(r"```python\n(.*?)\nchannel =", MANUAL, re.DOTALL)[1]


def test_the_manuals_codec_is_a_plug_in_as_it_stands(city, tmp_path, monkeypatch):
    (tmp_path / "best_port.py").write_text(BEST_PORT)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if entry])
    model = "best_port:BestPort"
    precoders = Decoder.load(model).decode(Encoder.load(model).encode(city))
    (result,) = evaluate(city, model, baselines=False).results
    assert (result.model, result.mean_bits) == ("best-port", 5)
    assert result.sgcs == pytest.approx(plain_sgcs(city, precoders).mean(), abs=1e-6)
    assert not [finding for finding in check(model) if finding.fault]


def test_entry_points_add_models_but_take_no_name_and_break_no_other(tmp_path):
    (tmp_path / "best_port.py").write_text(BEST_PORT)
    info = tmp_path / "mine-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: mine\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "[csilink.codecs]\n"
        "broken = not_there:Codec\n"
        "mine = tests.plugins:Ports\n"
        "paper = best_port:BestPort\n"
    )
    code = """
import numpy as np, pytest
from csilink import CsilinkError, Decoder, Encoder
from csilink.registry import Catalog

channel = np.eye(32, dtype=complex)[np.full((13, 1), 7)]
for model in ("mine", "auto:mine", "best-port"):
    assert abs(Decoder.load().decode(Encoder.load(model, "8x4").encode(channel))[0, 0, 7]) == 1
assert Encoder.load("paper").codec.budget(1).most == 45
assert "ports" in [model.name for model in Catalog().listed()]
with pytest.raises(CsilinkError, match="No module named 'not_there'"):
    Encoder.load("broken")
"""
    path = os.pathsep.join([str(tmp_path), str(ROOT)])
    done = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | {"PYTHONPATH": path}, capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode()
    assert done.stderr.count(b"not_there:Codec cannot be loaded") == 1


def test_a_catalog_never_imports_what_a_caller_names():
    for catalog in (Catalog(), Catalog(["paper"])):
        for name in ("tests.plugins:Ports", "auto:tests.plugins:Ports"):
            with pytest.raises(UnknownModelError):
                catalog.by_name(name)
    assert Catalog(["tests.plugins:Ports"]).by_name("auto").name == "auto:ports"


@pytest.mark.parametrize(
    ("reference", "cause"),
    [
        ("not_there:Codec", "No module named"),
        ("tests.plugins:Missing", "Missing"),
        ("csilink.codecs.base:Codec", "abstract"),
        ("builtins:dict", "neither a Codec nor a Model"),
        ("tests.plugins:PortsCodec", "needs `name`"),
    ],
)
def test_what_is_no_plug_in_is_named(reference, cause):
    with pytest.raises(ModelError, match=cause):
        load_model(reference)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("pairing_id", "a" * 65),
        ("panel", "8x4"),
        ("panel", Panel(32, 16)),
        ("subbands", 0),
        ("max_rank", None),
    ],
)
def test_an_object_is_held_to_the_same_as_named_code(name, value):
    codec = PortsCodec()
    codec.name, codec.pairing_id, codec.panel, codec.subbands = "mine", "a" * 64, Panel(8, 4), 13
    assert load_model(codec) is codec
    setattr(codec, name, value)
    with pytest.raises(ModelError, match=f"PortsCodec needs `{name}`"):
        load_model(codec)


def test_a_class_is_no_model():
    with pytest.raises(ModelError, match="nor a Model object"):
        load_model(Ports)


def test_auto_wraps_a_model_of_any_geometry_up_to_its_longest_report(city):
    encoder = Encoder.load("auto:tests.plugins:Ports", panel="8x4")
    reports = encoder.encode(city[:8], bits=2048)
    assert ({len(report) for report in reports}, encoder.codec.fallbacks(reports)) == ({2048}, 8)
    precoders = Decoder(Catalog([Ports()])).decode(reports)
    assert plain_sgcs(city[:8], precoders).mean() > 0.9


def faulty(**methods):
    codec = type("Faulty", (PortsCodec,), methods)
    return type("Faulty", (Ports,), {"bind": lambda self, panel, subbands: codec()})()


def remember(self, vectors, bits, effort):
    self.seen = vectors[:1]
    return PortsCodec.encode(self, vectors, bits, effort)


def recall(self, reports, rank):
    if hasattr(self, "seen"):
        return self.seen.repeat(len(reports), axis=0)
    return PortsCodec.decode(self, reports, rank)


class Smuggler(PortsCodec):
    encode, decode = remember, recall


class Smuggling(Ports):
    def bind(self, panel, subbands):
        return Smuggler()


def by_the_batch(self, vectors, bits, effort):
    return PortsCodec.encode(self, vectors[::-1], bits, effort)


def divide(self, vectors, bits, effort):
    if not vectors.any(axis=-1).all():
        raise ZeroDivisionError
    return PortsCodec.encode(self, vectors, bits, effort)


def trusting(self, reports, rank):
    ports = [
        [int(report[8 * layer : 8 * layer + 8], 2) for layer in range(rank)] for report in reports
    ]
    return np.eye(self.panel.ports, dtype="c8")[ports][:, :, None].repeat(self.subbands, axis=2)


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (faulty(budget=lambda self, rank: Budget(4, 8 * rank, 16)), "budgets"),
        (faulty(decode=lambda *given: 2 * PortsCodec.decode(*given)), "unit columns"),
        (faulty(encode=by_the_batch), "batch independence"),
        (Smuggling(), "a copy decodes alike"),
        (faulty(encode=divide), "empty channels"),
        (faulty(report_length=lambda *_: None), "padded and cut reports"),
        (faulty(decode=trusting), "arbitrary bits"),
        (faulty(decode=lambda *given: 2 * PortsCodec.decode(*given)), "rank and CQI"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_conformance_check_can_fail(model, name):
    fault = {finding.check: finding.fault for finding in check(model, "4x2")[:8]}[name]
    assert fault
    assert "pickle" not in fault


def test_a_model_may_bind_to_a_shipped_codec_and_leaves_it_as_it_was():
    model, shipped = Ports(), load_model("type1-8x4")
    model.bind = lambda panel, subbands: load_model(f"type1-{panel}")
    assert Encoder(model, "8x4").codec.pairing_id != shipped.pairing_id
    assert shipped.name == "type1-8x4"


def test_a_decoder_may_give_a_reason_alone_and_the_report_is_still_named():
    class Strict(PortsCodec):
        name, pairing_id, panel, subbands = "strict", "0", Panel(2, 1), 1

        def decode(self, reports, rank):
            if any(report.endswith("1") for report in reports):
                raise MalformedReportError("it ends in 1")
            return super().decode(reports, rank)

    assert str(MalformedReportError("it ends in 1")) == "A report is malformed: it ends in 1."
    with pytest.raises(MalformedReportError, match=r"Report 2 is malformed: it ends in 1\."):
        Decoder(Strict()).decode(Reports("0", 1, ["0" * 12, "", "1" * 12, "1" * 12], bits=12))
