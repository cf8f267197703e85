"""What OpenAirInterface's CSI recorder writes: a file for each CSI-RS that the UE measured.

The recorder is `csi_record_write` in csi_rx.c of github.com/guavamin/OAI_CSINET. A file holds five
int32 (frame, slot, rx, ports, row length), perhaps an int64 time, and int16 (rx, port, row, part).

A row is the UE's own buffer: the FFT's bins with the centre first, and 32 spare entries. To align
it in memory, the UE shifts all of it by 0 to 7 entries, and does not record by how many. It
measures one value in each resource block and interpolates the rest, so only a block's first
subcarrier is read. A block that straddles the centre runs on into the spare entries.
"""

import re
import struct
from pathlib import Path
from typing import NamedTuple

import numpy as np

from csilink.errors import FileError
from csilink.reading.stored import Box, Stored, join

_NAME = re.compile(r"H_(?:([0-9]+)_)?f([0-9]{1,4})_s([0-9]{1,3})\.bin")
_SUBFOLDER = "csi_rs_channels"
_HEADER, _TIME_BYTES = struct.Struct("<5i"), 8
_SPARE, _MOST_SHIFT, _LEAST_FFT, _BLOCK = 32, 7, 384, 12
_FRAMES, _SLOTS_PER_FRAME = 1024, (10, 20, 40, 80, 160)
_SAMPLED_FILES = 16


class _Named(NamedTuple):
    """What a file's name says. The time is 0 where it has none."""

    time_us: int
    frame: int
    slot: int
    file: Path


def is_recording(path: Path) -> bool:
    return bool(_named(path) if path.is_dir() else _NAME.fullmatch(path.name))


def open_recording(path: Path, stream: bool) -> Stored:
    """A file, or a folder in the order of time, as (time, resource block, rx, tx).

    In a stream, a period that has no file is all zero, so that the others keep their places.
    """
    named = _in_time_order(_named(path)) if path.is_dir() else [_Named(0, 0, 0, path)]
    if not named:
        raise FileError("The folder has no files named like H_TIME_fFRAME_sSLOT.bin.")
    files = [one.file for one in named]
    # A file that is cut short is named now, and not after all before it are encoded.
    size = files[0].stat().st_size
    odd = [file for file in files if file.stat().st_size != size]
    sampled = odd[:1] + files[:: -(-len(files) // _SAMPLED_FILES)]
    shape = _rows(files[0]).shape
    edges = [_edges(_rows(file, shape)) for file in sampled]
    blocks = -(-max(high - low for low, high in edges) // _BLOCK)
    if blocks < 1:
        raise FileError("Its estimates are all zero.")
    steps = _steps(named) if stream else range(len(files))
    by_step = dict(zip(steps, files, strict=True))
    length, rx, ports = steps[-1] + 1, *shape[1:]

    def read(box: Box) -> np.ndarray:
        wanted = range(length)[box[0]]
        channels = np.zeros((len(wanted), blocks, rx, ports), np.complex64)
        for channel, step in zip(channels, wanted, strict=True):
            if file := by_step.get(step):
                channel[:] = _by_block(_rows(file, shape), blocks, file)
        return channels[:, *box[1:]]

    return Stored((length, blocks, rx, ports), True, read)


def _named(folder: Path) -> list[_Named]:
    """The recorder is given a folder, and puts the channels in one inside it."""
    files = (folder / _SUBFOLDER if (folder / _SUBFOLDER).is_dir() else folder).iterdir()
    return [
        _Named(int(name[1] or 0), int(name[2]), int(name[3]), file)
        for file in files
        if (name := _NAME.fullmatch(file.name))
    ]


def _in_time_order(named: list[_Named]) -> list[_Named]:
    """Frame numbers wrap. So names without a time start after their longest gap, and where they
    go all the way round, at the oldest file."""
    named = sorted(named)
    if not named or named[-1].time_us:
        return named

    def gap_and_age(at: int) -> tuple[int, int]:
        gap = named[at].frame - named[at - 1].frame + (0 if at else _FRAMES)
        return gap, -named[at].file.stat().st_mtime_ns

    first = max(range(len(named)), key=gap_and_age)
    return named[first:] + named[:first]


def _steps(named: list[_Named]) -> list[int]:
    """Each file's period. A frame has as many slots as space the files most evenly."""
    if len(named) == 1:
        return [0]
    frames, slots = np.array([(one.frame, one.slot) for one in named]).T
    counts = [count for count in _SLOTS_PER_FRAME[:-1] if count > slots.max()]
    spacings = [
        np.diff(frames * count + slots) % (_FRAMES * count)
        for count in (*counts, _SLOTS_PER_FRAME[-1])
    ]
    gaps = min(spacings, key=lambda gaps: len(np.unique(gaps)))
    period = max(1, np.quantile(gaps, 0.5, method="lower"))
    return [0, *np.cumsum(np.rint(gaps / period).clip(min=1), dtype=int).tolist()]


def _rows(file: Path, shape: tuple[int, ...] | None = None) -> np.ndarray:
    """Complex (entry of a row, rx, tx), which must have the shape of the first file."""
    content = file.read_bytes()
    _, _, rx, ports, length = _HEADER.unpack_from(content.ljust(_HEADER.size, b"\0"))
    start = len(content) - 4 * rx * ports * length
    sized = min(rx, ports) > 0 and length >= _LEAST_FFT + _SPARE
    if not sized or start not in (_HEADER.size, _HEADER.size + _TIME_BYTES):
        raise FileError(f"{file.name} is cut short, or is not from OpenAirInterface's recorder.")
    if shape not in (None, (length, rx, ports)):
        raise FileError(
            f"{file.name} has other antennas or another band than the first file. Give each "
            "recording a folder of its own."
        )
    parts = np.frombuffer(content, "<i2", offset=start).reshape(rx, ports, length, 2)
    return join(parts[..., 0], parts[..., 1]).transpose(2, 0, 1)


def _edges(rows: np.ndarray) -> tuple[int, int]:
    """The first subcarrier that is not zero and the one past the last, from the centre, shifted."""
    size = len(rows) - _SPARE
    used = np.flatnonzero(np.fft.fftshift(rows[:size].any(axis=(1, 2)))) - size // 2
    return (int(used[0]), int(used[-1]) + 1) if len(used) else (0, 0)


def _by_block(rows: np.ndarray, blocks: int, file: Path) -> np.ndarray:
    """The band lies evenly about the centre, so its edges give the shift away."""
    (low, high), half = _edges(rows), blocks * _BLOCK // 2
    shift = max(0, high - half)
    if shift > _MOST_SHIFT or low < shift - half:
        raise FileError(
            f"The estimates in {file.name} are not {blocks} resource blocks about the carrier's "
            "centre. Record a bandwidth part that is the whole carrier."
        )
    return rows[np.arange(-half, half, _BLOCK) % (len(rows) - _SPARE) + shift]
