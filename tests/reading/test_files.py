import errno
import os
import pickle
import resource
import zipfile
from contextlib import contextmanager
from itertools import combinations

import h5py
import numpy as np
import pytest
from scipy.io import savemat

from csilink import Encoder, read_channels
from csilink.errors import ChannelError, CsilinkError, FileError
from csilink.reading.axes import arranged
from csilink.reading.stored import Stored, reshaped
from tests.channels import noise, through
from tests.reading.files import (
    LAYOUTS,
    across,
    down,
    fields,
    save_hdf5,
    save_npy,
    save_npz,
    save_v5,
    save_v73,
)

CONTAINERS = {
    "npy": save_npy,
    "complex128, big-endian": lambda file, h: save_npy(file, h.astype(">c16")),
    "long double": lambda file, h: save_npy(file, h.astype(np.clongdouble)),
    "Fortran order": lambda file, h: save_npy(file, np.asfortranarray(h)),
    "fields": lambda file, h: save_npy(file, fields(h)),
    "npz beside a scalar": lambda file, h: save_npz(file, H=h, carrier=2.6e9, note=np.array({})),
    "npz of two parts": lambda file, h: save_npz(file, real=h.real, imag=h.imag),
    "MATLAB v5": lambda file, h: savemat(file, {"H": h, "fc": 2.6e9}, appendmat=False),
    "MATLAB v7": lambda file, h: save_v5(file, True, note="text", H=h, on=np.eye(3, dtype=bool)),
    "MATLAB v7.3": lambda file, h: save_v73(file, H=h),
    "MATLAB struct": lambda file, h: save_v5(file, True, run={"H": h, "at": np.eye(3)}),
    "MATLAB struct of two parts": lambda file, h: save_v5(file, H={"re": h.real, "im": h.imag}),
    "MATLAB cell": lambda file, h: save_v5(file, H=list(h), places=np.ones((229, 3))),
    "MATLAB v7.3 cell": lambda file, h: save_v73(file, H=list(h)),
    "HDF5": lambda file, h: save_hdf5(file, run__H=h),
    "HDF5 of two parts": lambda file, h: save_hdf5(file, H__re=h.real, H__im=h.imag),
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_every_container_gives_the_same_reports(city, tmp_path, container):
    CONTAINERS[container](tmp_path / "h", city)
    encoder = Encoder.load("urban-8x4")
    assert encoder.encode(read_channels(tmp_path / "h")) == encoder.encode(city)


@pytest.mark.parametrize("container", ["npy", "MATLAB v5", "MATLAB v7.3"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_precoders_in_its_own_port_order(
    city, tmp_path, container, layout
):
    CONTAINERS[container](tmp_path / "h", LAYOUTS[layout](city[:48]))
    precoders = through("urban-8x4", read_channels(tmp_path / "h", layout=layout))[1]
    order = {"deepmimo": across, "quadriga": np.asarray}.get(layout, down)
    np.testing.assert_array_equal(precoders.mT, order(through("urban-8x4", city[:48])[1].mT))


@pytest.mark.parametrize("save", [save_v5, save_v73])
def test_deepmimos_cells_give_the_users_of_every_site(city, tmp_path, save):
    def site(channels):
        def link(channel):
            return {"channel": channel, "loc": np.ones(3), "path_params": {"power": np.ones(5)}}

        between = [link(np.ones((32, 32, 13), complex))]
        return {"loc": np.ones(3), "user": list(map(link, channels)), "basestation": between}

    stored = LAYOUTS["deepmimo"](city[:24])
    params = {"array_rotation_BS": np.zeros((2, 3))}
    save(tmp_path / "h", DeepMIMO_dataset=[site(stored[:14]), site(stored[14:])], params=params)
    for key in (None, "DeepMIMO_dataset/user/channel"):
        channels = read_channels(tmp_path / "h", key=key, layout="deepmimo")
        np.testing.assert_array_equal(channels, across(city[:24]))


@pytest.mark.parametrize("save", [save_v5, save_v73])
def test_a_cell_of_unequal_arrays_is_named_and_no_other_array(city, tmp_path, save):
    save(tmp_path / "h", run={"H": [city[0], city[1, :7]]}, places=np.ones((2, 3)))
    with pytest.raises(FileError, match=r"'run/H'.*\(13, 4, 32\) and \(7, 4, 32\)"):
        read_channels(tmp_path / "h")


def test_a_struct_array_is_stacked(city, tmp_path):
    users = np.zeros((1, 5), [("H", object), ("distance", object)])
    for number in range(5):
        users[0, number] = city[number], 3.0
    save_v5(tmp_path / "h", users=users)
    np.testing.assert_array_equal(read_channels(tmp_path / "h"), city[:5])


@pytest.mark.parametrize("shape", ["12,32,2", "-1x12x32x2", (9, 12, 32, 2)])
@pytest.mark.parametrize("rows", [(9, -1), (-1,)])
def test_a_shape_unfolds_a_flat_array(rng, tmp_path, shape, rows):
    vectors = noise(rng, 9, 12, 32)
    save_npy(tmp_path / "h", vectors.view(np.float32).reshape(rows))
    channels = read_channels(tmp_path / "h", shape=shape, layout="eigenvectors")
    np.testing.assert_array_equal(channels.read(2, 7), vectors[2:7, :, None].conj())


@pytest.mark.parametrize(
    ("shape", "cause"), [("6,32,2", "768 numbers"), ("5,7", "cannot take"), ("1,0", "not a shape")]
)
def test_a_shape_never_cuts_across_the_rows(tmp_path, shape, cause):
    save_npy(tmp_path / "h", np.ones((9, 768)))
    with pytest.raises(CsilinkError, match=cause):
        read_channels(tmp_path / "h", shape=shape, layout="eigenvectors")


@pytest.mark.parametrize("shape", [None, (-1, 13, 2, 4)])
def test_a_range_of_reports_reads_no_other(rng, shape):
    array, sizes = noise(rng, 2, 3, 7, 13, 2, 4), []
    whole = array.reshape(1, -1) if shape else array

    def read(box):
        sizes.append(whole[box].size)
        return whole[box]

    stored = Stored(whole.shape, True, read)
    stored = reshaped(stored, shape) if shape else stored
    channels = arranged(stored, (*["report"] * (len(stored.shape) - 3), "subband", "rx", "tx"))
    for start, stop in combinations(range(43), 2):
        sizes.clear()
        expected = array.reshape(42, 13, 2, 4)[start:stop]
        assert np.array_equal(channels.read(start, stop), expected)
        assert sum(sizes) == expected.size
        assert len(sizes) <= 5


def test_csinets_form_gives_back_the_paths_that_made_it(tmp_path):
    # Report n has one path: at angle n, and delay n + 1.
    parts = np.full((3, 2, 32, 32), 0.5)
    parts[range(3), 1, range(3), range(1, 4)] += 0.25
    save_v5(tmp_path / "h", HT=parts.reshape(3, -1))
    n, frequency, _, port = np.indices((3, 125, 1, 32))
    paths = 0.25j / 32 * np.exp(2j * np.pi * (n * port / 32 - (n + 1) * frequency / 257))
    np.testing.assert_allclose(read_channels(tmp_path / "h", layout="csinet"), paths, atol=1e-12)
    with pytest.raises(ChannelError, match=r"around 0\.5"):
        read_channels(tmp_path / "h", shape="2,32,32", axes="report,part,tx,subband")
    save_v5(tmp_path / "h", HT=parts.reshape(3, -1) - 0.5)
    with pytest.raises(ChannelError, match="do not all lie"):
        read_channels(tmp_path / "h", layout="csinet")


def test_several_arrays_are_listed_and_a_key_picks_one(city, tmp_path):
    save_npz(tmp_path / "h", uplink=city[:2], downlink=city[:3])
    with pytest.raises(FileError, match=r"--key.*'uplink' \(2, 13, 4, 32\), 'downlink'"):
        read_channels(tmp_path / "h")
    assert len(read_channels(tmp_path / "h", key="downlink")) == 3


@pytest.mark.parametrize(
    "container", ["npy", "npz of two parts", "MATLAB v5", "MATLAB v7", "MATLAB v7.3", "HDF5"]
)
@pytest.mark.parametrize("kept", [0, 7, 130, 600, 0.5, 0.999])
def test_a_truncated_file_is_a_one_line_error(city, tmp_path, cli_error, container, kept):
    file = tmp_path / "h"
    CONTAINERS[container](file, city[:8])
    content = file.read_bytes()
    file.write_bytes(content[: kept if isinstance(kept, int) else int(kept * len(content))])
    assert str(file) in cli_error("encode", file, "-o", tmp_path / "r.json")
    assert list(tmp_path.iterdir()) == [file]


@pytest.mark.parametrize("compressed", [False, True])
def test_no_damaged_byte_of_a_matlab_file_gives_anything_but_an_error(rng, tmp_path, compressed):
    file, refused = tmp_path / "h", 0
    save_v5(file, compressed, run={"H": list(noise(rng, 2, 2, 2, 2))})
    content = file.read_bytes()
    for place in range(116, len(content)):
        for flipped in (0x08, 0xFF):
            damaged = bytearray(content)
            damaged[place] ^= flipped
            (file := tmp_path / f"{place}-{flipped}").write_bytes(damaged)
            try:
                np.asarray(read_channels(file))
            except CsilinkError:
                refused += 1
    assert refused > len(content) / 2


@contextmanager
def room_for(size):
    """No file may grow past this size, as on a disk that is nearly full."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_full_disk_is_no_damage(city, tmp_path, cli_error):
    save_npz(tmp_path / "h", H=city)
    with room_for(1 << 20):
        unpacking = cli_error("encode", tmp_path / "h", "-o", tmp_path / "r.json")
        writing = cli_error("data", "--scene", "sample", "-o", tmp_path / "h.npy")
    assert f"{os.strerror(errno.EFBIG)}. Make room there, or set TMPDIR" in unpacking
    assert writing.endswith(f"h.npy: {os.strerror(errno.EFBIG)}.")
    assert [file.name for file in tmp_path.iterdir()] == ["h"]


def pytorch_file(file):
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("archive/data.pkl", pickle.dumps([]))


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda file: file.write_bytes(pickle.dumps([1j])), "pickle.*numpy.save"),
        (lambda file: save_npy(file, np.array({"H": 1j})), "pickled.*save the channels"),
        (lambda file: save_npz(file, H=np.array({"H": 1j})), "pickled"),
        (pytorch_file, "PyTorch"),
        (lambda file: save_v5(file, s={"H": "text"}), "no array of numbers"),
        (lambda file: file.write_text("# Created by Octave 10.3.0\n# name: H\n"), "Octave.*-v7"),
        (lambda file: file.write_bytes(b"Octave-1-L\0"), "Octave.*-v7"),
        (lambda file: file.write_text("1+2j,3+4j\n" * 99), "not a .npy"),
        (lambda file: file.mkdir(), "directory"),
        (lambda file: None, "No such file"),
    ],
)
def test_a_file_of_the_wrong_kind_names_the_cause(tmp_path, write, cause):
    write(tmp_path / "h")
    with pytest.raises(FileError, match=cause):
        read_channels(tmp_path / "h")


def test_a_pickled_array_beside_others_is_not_called_missing(tmp_path):
    save_npz(tmp_path / "h", H=np.array({"H": 1j}), carrier=2.6e9)
    with pytest.raises(FileError, match="pickled"):
        read_channels(tmp_path / "h", key="H")


def test_a_file_of_nan_alone_names_the_first(city, tmp_path):
    save_npy(tmp_path / "h", city * np.nan)
    with pytest.raises(ChannelError, match=r"\(0, 0, 0, 0\)"):
        Encoder.load("urban-8x4").encode(read_channels(tmp_path / "h"))


def test_a_shape_past_the_limit_is_refused_unread(tmp_path):
    with h5py.File(tmp_path / "h", "w") as root:
        root.create_dataset("H", (2, 13 << 16, 1024, 32), np.complex64, chunks=True)
    with pytest.raises(ChannelError, match="16,777,216 entries"):
        read_channels(tmp_path / "h")


def test_a_file_that_was_saved_again_is_not_read_as_the_old_one(city, tmp_path):
    savemat(file := tmp_path / "h.mat", {"H": city[:200]})
    opened = read_channels(file)
    savemat(file, {"H": city[:10]})
    with pytest.raises(FileError, match="written to since it was opened"):
        np.asarray(opened)
    opened = read_channels(file)
    file.unlink()
    np.testing.assert_array_equal(opened, city[:10])
