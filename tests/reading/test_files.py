import pickle
import zipfile

import h5py
import numpy as np
import pytest
from scipy.io import savemat

from csilink import Encoder, read_channels
from csilink.errors import ChannelError, FileError
from tests.channels import noise, scores, through


def save_npy(file, array):
    with file.open("wb") as stream:
        np.save(stream, array)


def save_npz(file, **arrays):
    with file.open("wb") as stream:
        np.savez_compressed(stream, **arrays)


def save_hdf5(file, **arrays):
    with h5py.File(file, "w") as root:
        root.update({name.replace("__", "/"): array for name, array in arrays.items()})


def save_v73(file, array):
    """As MATLAB does: behind a text header, with axes reversed and parts as fields."""
    with h5py.File(file, "w", userblock_size=512) as root:
        stored = root.create_dataset("H", data=fields(array.T), compression="gzip")
        stored.attrs["MATLAB_class"] = np.bytes_("double")
    with file.open("r+b") as stream:
        stream.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def fields(array):
    return np.rec.fromarrays([array.real, array.imag], [("real", "f8"), ("imag", "f8")])


def across(channels):
    """Ports running along each row from the bottom."""
    return channels.reshape(*channels.shape[:3], 8, 4).swapaxes(-1, -2).reshape(channels.shape)


def down(channels):
    return channels.reshape(*channels.shape[:3], 8, 4)[..., ::-1].reshape(channels.shape)


CONTAINERS = {
    "npy": save_npy,
    "complex128, big-endian": lambda file, h: save_npy(file, h.astype(">c16")),
    "long double": lambda file, h: save_npy(file, h.astype(np.clongdouble)),
    "Fortran order": lambda file, h: save_npy(file, np.asfortranarray(h)),
    "fields": lambda file, h: save_npy(file, fields(h)),
    "npz beside a scalar": lambda file, h: save_npz(file, H=h, carrier=2.6e9, note=np.array({})),
    "npz of two parts": lambda file, h: save_npz(file, real=h.real, imag=h.imag),
    "MATLAB v5": lambda file, h: savemat(file, {"H": h, "fc": 2.6e9}, appendmat=False),
    "MATLAB v7.3": save_v73,
    "HDF5": lambda file, h: save_hdf5(file, run__H=h),
    "HDF5 of two parts": lambda file, h: save_hdf5(file, H__re=h.real, H__im=h.imag),
}
LAYOUTS = {
    "deepmimo": lambda h: across(h).transpose(0, 2, 3, 1),
    "sionna": lambda h: down(h).reshape(8, 3, 2, 13, 4, 32).transpose(0, 4, 1, 5, 2, 3),
    "matlab": lambda h: down(h).transpose(1, 0, 2, 3),
    "quadriga": lambda h: h.transpose(2, 3, 1, 0),
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_every_container_gives_the_same_reports(city, tmp_path, container):
    CONTAINERS[container](tmp_path / "h", city)
    encoder = Encoder.load()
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


def test_axes_spell_any_other_order_and_the_parts(city, tmp_path):
    save_npy(tmp_path / "h", np.stack([city.real, city.imag], axis=1).transpose(0, 1, 4, 3, 2))
    with pytest.raises(ChannelError, match="--axes report,part,tx,rx,subband"):
        read_channels(tmp_path / "h")
    np.testing.assert_array_equal(
        read_channels(tmp_path / "h", axes="report,part,tx,rx,subband"), city
    )


def test_ready_made_eigenvectors_come_back_as_themselves(city, tmp_path):
    vectors = np.linalg.svd(city[:26])[2][:, :, 0].conj()
    save_npy(tmp_path / "v", vectors)
    with pytest.raises(ChannelError, match="--layout eigenvectors"):
        read_channels(tmp_path / "v")
    precoders = through("urban-8x4", read_channels(tmp_path / "v", layout="eigenvectors"))[1]
    found = np.mean(abs(np.vecdot(vectors, precoders[..., 0])) ** 2)
    assert found == pytest.approx(scores("urban-8x4", city[:26]).mean(), abs=1e-4)


def test_a_shape_that_does_not_fit_names_the_layout_that_would(city, tmp_path):
    save_npy(tmp_path / "h", LAYOUTS["deepmimo"](city))
    with pytest.raises(ChannelError, match=r"\(229, 4, 32, 13\).*--layout deepmimo"):
        read_channels(tmp_path / "h")


def test_a_file_that_no_model_fits_names_a_codebook_and_the_training_command(rng, tmp_path):
    save_npy(tmp_path / "h", noise(rng, 5, 8, 2, 16))
    advice = r"--model etype2-c1-4x4-sb8.*csilink train --data .* --panel 4x4 --subbands 8"
    with pytest.raises(ChannelError, match=advice):
        read_channels(tmp_path / "h")


def test_several_arrays_are_listed_and_a_key_picks_one(city, tmp_path):
    save_npz(tmp_path / "h", uplink=city[:2], downlink=city[:3])
    with pytest.raises(FileError, match=r"--key.*'uplink' \(2, 13, 4, 32\), 'downlink'"):
        read_channels(tmp_path / "h")
    assert len(read_channels(tmp_path / "h", key="downlink")) == 3


@pytest.mark.parametrize(
    "container", ["npy", "npz of two parts", "MATLAB v5", "MATLAB v7.3", "HDF5"]
)
@pytest.mark.parametrize("kept", [0, 7, 130, 600, 0.5, 0.999])
def test_a_truncated_file_is_a_one_line_error(city, tmp_path, cli_error, container, kept):
    file = tmp_path / "h"
    CONTAINERS[container](file, city[:8])
    content = file.read_bytes()
    file.write_bytes(content[: kept if isinstance(kept, int) else int(kept * len(content))])
    assert str(file) in cli_error("encode", file, "-o", tmp_path / "r.json")
    assert list(tmp_path.iterdir()) == [file]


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
        (lambda file: savemat(file, {"s": {"H": 1j}}, appendmat=False), "not as a struct"),
        (lambda file: file.write_text("1+2j,3+4j\n" * 99), "not a .npy"),
        (lambda file: file.mkdir(), "directory"),
        (lambda file: None, "No such file"),
    ],
)
def test_a_file_of_the_wrong_kind_names_the_cause(tmp_path, write, cause):
    write(tmp_path / "h")
    with pytest.raises(FileError, match=cause):
        read_channels(tmp_path / "h")


def test_a_file_of_nan_alone_names_the_first(city, tmp_path):
    save_npy(tmp_path / "h", city * np.nan)
    with pytest.raises(ChannelError, match=r"\(0, 0, 0, 0\)"):
        Encoder.load().encode(read_channels(tmp_path / "h"))


def test_a_shape_past_the_limit_is_refused_unread(tmp_path):
    with h5py.File(tmp_path / "h", "w") as root:
        root.create_dataset("H", (2, 13 << 16, 1024, 32), np.complex64, chunks=True)
    with pytest.raises(ChannelError, match="16,777,216 entries"):
        read_channels(tmp_path / "h")
