import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import csilink_zoo
from csilink.codecs.manifest import Manifest, pack_tables, unpack_tables
from csilink.errors import ModelError
from csilink.panel import Panel
from csilink.registry import load_model
from tests.channels import STORED

TRAINED, PAPER = STORED / "format-1" / "trained", Path(csilink_zoo.__file__).with_name("paper")
UNIVERSAL = PAPER.with_name("universal")
TABLES = unpack_tables((TRAINED / "tables.npz").read_bytes())


@pytest.fixture
def rewritten(tmp_path):
    """Load a folder with matching hashes around other files, or fields of its manifest."""

    def load(files=(), source=TRAINED, **fields):
        manifest = Manifest.read(source)
        contents = {**manifest.contents(source), **dict(files)}
        fields["parameters"] = manifest.parameters | fields.get("parameters", {})
        kept = {name: content for name, content in contents.items() if content is not None}
        manifest.model_copy(update=fields).write(tmp_path, kept)
        return load_model(tmp_path)

    return load


@pytest.mark.parametrize("name", TABLES)
@pytest.mark.parametrize(
    "damage", [lambda t: t[:-1], lambda t: t[..., :0], lambda t: t.astype("c16"), lambda t: None]
)
def test_a_short_missing_or_mistyped_table_is_refused(rewritten, name, damage):
    tables = TABLES | {name: damage(TABLES[name])}
    content = pack_tables({key: table for key, table in tables.items() if table is not None})
    with pytest.raises(ModelError, match=f"is damaged.* table {name}"):
        rewritten({"tables.npz": content})


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("taps", 4, "outside 0 to 3"),
        ("rows", 1 << 31, "outside 0 to 3"),
        ("rows", TABLES["rows"][0] ^ 1, "a scan position twice"),
        ("sigmoid", 0, "outside 1 to 32767"),
        ("spatial", np.nan, "NaN"),
        ("delay", 2, "not unitary"),
    ],
)
def test_a_value_out_of_range_is_refused(rewritten, name, value, cause):
    table = TABLES[name].copy()
    table.flat[0] = value
    with pytest.raises(ModelError, match=cause):
        rewritten({"tables.npz": pack_tables(TABLES | {name: table})})


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"files": {"polisher.onnx": (TRAINED / "decoder.onnx").read_bytes()}}, "polisher.onnx"),
        ({"files": {"decoder.onnx": (PAPER / "decoder.onnx").read_bytes()}}, "must give"),
        ({"files": {"encoder.onnx": b"no network"}}, "encoder.onnx"),
        ({"files": {"encoder.onnx": None}}, "lacks the file encoder.onnx"),
        ({"files": {"tables.npz": b"PK\3\4"}}, "tables cannot be read"),
        ({"parameters": {"coefficients": 17}}, "16 scan positions"),
        ({"parameters": {"coefficients": 7}}, "encoder.onnx"),
        ({"parameters": {"latent_lengths": []}}, "latent_lengths"),
        ({"parameters": {"coded_from": "soon"}}, "coded_from"),
        ({"panel": "4x2"}, "table spatial"),
        ({"panel": "big"}, "not a panel"),
        ({"format": 2, "panel": None}, "states its panel"),
        ({"panel": ""}, "states its panel"),
        ({"source": UNIVERSAL, "subbands": 38}, "38 subbands, and can take 37"),
        ({"kind": "tests.plugins"}, "unknown here"),
        ({"source": PAPER, "parameters": {"system": "other"}}, "system"),
        ({"source": PAPER, "parameters": {"values": 5}}, "must give"),
        ({"source": PAPER, "subbands": 12}, "table benchmark"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_parts_that_do_not_fit_each_other_are_refused(rewritten, change, cause):
    with pytest.raises(ModelError, match=cause):
        rewritten(**change)


def test_unpaired_files_and_parameters_leave_the_id_alone_and_are_still_checked(
    rewritten, tmp_path
):
    before = rewritten(format=2).pairing_id
    more = {"files": {"stream.npz": b"1"}, "parameters": {"memory": 4}, "format": 2}
    assert rewritten(**more).pairing_id != before
    assert rewritten(**more, unpaired=["stream.npz", "memory"]).pairing_id == before
    (tmp_path / "stream.npz").write_bytes(b"2")
    with pytest.raises(ModelError, match=r"stream\.npz does not match"):
        load_model(tmp_path)


def test_the_id_of_format_2_is_fixed(rewritten):
    assert rewritten(format=2).pairing_id == "6f22841b2b543770"


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"format": 3, "new": 1}, "the format 3"), ({"new": 1}, "'new'"), ({"format": 2}, "edited")],
)
def test_an_unknown_format_or_field_is_refused(tmp_path, change, cause):
    file = shutil.copytree(TRAINED, tmp_path / "copy") / "manifest.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | change))
    with pytest.raises(ModelError, match=cause):
        load_model(file.parent)


@pytest.mark.parametrize("file", ["tables.npz", "stream.npz"])
def test_every_table_of_a_universal_model_is_checked(rewritten, file):
    tables = unpack_tables((UNIVERSAL / file).read_bytes())
    for name, table in tables.items():
        stream = io.BytesIO()
        np.savez(stream, **tables | {name: table[:-1]})
        with pytest.raises(ModelError, match=r"is damaged.* table"):
            rewritten({file: stream.getvalue()}, UNIVERSAL)


def test_tables_in_fortran_order_decode_alike(rewritten):
    tables = unpack_tables((UNIVERSAL / "tables.npz").read_bytes())
    content = pack_tables({name: np.asfortranarray(table) for name, table in tables.items()})
    models = load_model("universal"), rewritten({"tables.npz": content}, UNIVERSAL)
    codecs = [model.codec_for(Panel(4, 2), 5) for model in models]
    np.testing.assert_array_equal(*(codec.decode(["110" * 40], 2) for codec in codecs))
