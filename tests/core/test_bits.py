import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from csilink import Reports
from csilink.bits import from_text, pack, to_text, unpack
from csilink.codecs.quantiser import dequantise, quantise
from csilink.errors import FileError, MalformedReportError
from tests.channels import quick


@quick
@given(seed=st.integers(0, 2**32), widths=st.lists(st.integers(0, 30), min_size=1).filter(any))
def test_unpacking_inverts_packing(seed, widths):
    fields = np.random.default_rng(seed).integers(0, 1 << np.array(widths), (4, len(widths)))
    np.testing.assert_array_equal(unpack(from_text(to_text(pack(fields, widths))), widths), fields)


def test_fields_go_most_significant_bit_first():
    assert to_text(pack(np.array([[6, 1]]), [3, 4])) == ["1100001"]


def test_no_field_is_taken_from_the_next_report():
    with pytest.raises(MalformedReportError, match="2 bits, not 6"):
        unpack(from_text(["00", "11", "11"]), [2, 4])
    with pytest.raises(ValueError, match="do not fit 2 widths"):
        pack(np.array([[0], [7], [7]]), [3, 3])


def test_a_latent_out_of_range_gets_the_nearest_cell():
    assert quantise(np.array([-1e30, -1.3, 1.3, 1e30]), 3).tolist() == [0, 0, 7, 7]


@pytest.mark.parametrize("bits", [1, 2, 6])
def test_the_quantiser_errs_by_half_a_cell_at_most(bits):
    latent = np.linspace(-1, 1, 1001, dtype=np.float32)
    cells = quantise(latent, bits)
    assert set(cells) == set(range(2**bits))
    assert abs(dequantise(cells, bits) - latent).max() <= 2.0**-bits + 1e-6


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_reports_file_opens_after_an_editor_has_saved_it(tmp_path, encoding):
    reports, file = Reports("id", 1, ["01", ""], [1, 0]), tmp_path / "reports.json"
    reports.save(file)
    file.write_text(file.read_text().replace(": 1,", ": 1.0,"), encoding, newline="\r\n")
    assert Reports.load(file) == reports


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{"format": 2, "pairing_id": "a", "rank": 1, "reports": []}', "format"),
        (b'{"pairing_id": "a", "rank": 1, "reports": [101]}', "reports.0"),
        (b'{"pairing_id": "a", "rank": 1, "rep', "Invalid JSON"),
        ("{}".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_bad_reports_file_names_the_cause(tmp_path, content, cause):
    (tmp_path / "r.json").write_bytes(content)
    with pytest.raises(FileError, match=cause):
        Reports.load(tmp_path / "r.json")
