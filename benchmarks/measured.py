"""Scores on public measurements. docs/results.md says how to download them. It needs csiread.

python -m benchmarks.measured FOLDER   prints the tables, from the four repositories in FOLDER.
"""

import sys
from pathlib import Path

import csiread
import numpy as np
from scipy.io import loadmat

from csilink import calibrate, evaluate
from csilink.channel.eigen import eigenvectors
from csilink.formats.tables import tabulate
from csilink.metrics import layer_sgcs

PANEL, PLACES, FRAMES, BITS = "4x6", 8, 20, (64, 128)
CODEBOOKS = "etype2-c1-4x6", "etype2-c3-4x6"
COLUMNS, DRAWS = (*(f"universal@{bits}" for bits in BITS), *CODEBOOKS), 4
# The long training symbol of IEEE 802.11a, on the carriers from -26 to 26 but 0.
TRAINING = "++--++-+-++++++--++-+-++++" + "+--++-+-+-----++--+-+-++++"
WIFI_BITS, PACKETS, WARM_UP = 32, 90, 32


def powder(folder: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Channels (frame, 52, 1, 24) with their authors' calibration, their places, and the turn of
    each place's ports that undoes it."""
    # Both files hold phases against the first antenna: of each row, and of each column.
    in_rows, in_columns = (
        np.pad(
            loadmat(folder / f"iao_{name}.mat")["median_offsets_final"], ((0, 0), (0, 0), (1, 0))
        )
        for name in ("rows", "cols")
    )
    between_rows = in_columns[:, 0, :, None]
    files = [loadmat(folder / f"client_x{place + 1}_for_az.mat") for place in range(PLACES)]
    samples = np.array(
        [[file[f"output_samples_frame_{frame + 1}"] for frame in range(FRAMES)] for file in files]
    )
    spectra = np.fft.fft(samples.reshape(*samples.shape[:-1], 2, 64)).mean(axis=-2)
    grid = spectra[..., np.r_[-26:0, 1:27]] * [1 if sign == "+" else -1 for sign in TRAINING]
    # The files have calibrated each row in itself, and not yet against the others.
    grid = grid * np.exp(1j * between_rows)[:, None, :, :, None]
    channels = _as_ports(np.moveaxis(grid, -1, 2)).reshape(PLACES * FRAMES, 52, 1, -1)
    whole = np.isfinite(channels).all(axis=(1, 2, 3))
    undoing = _as_ports(np.exp(-1j * (in_rows + between_rows)))
    return channels[whole], np.repeat(range(PLACES), FRAMES)[whole], undoing


def _as_ports(grid: np.ndarray) -> np.ndarray:
    """From (..., row from the top, column) to the panel's own order."""
    return grid[..., ::-1, :].mT.reshape(*grid.shape[:-2], -1)


def intel(folder: Path) -> np.ndarray:
    """Packets of two streams that came in on the card's first and third antennas."""
    captures = []
    for file in sorted(folder.rglob("*.dat")):
        (log := csiread.Intel(str(file), 3, 3, if_report=False)).read()
        kept = (log.Nrx == 2) & (log.Ntx == 2) & (log.perm[:, 2] == 1)
        captures.append(log.csi[kept][:PACKETS, :, ::2, :2])
    return np.array([capture for capture in captures if len(capture) == PACKETS])


def atheros(file: Path) -> np.ndarray:
    """One capture in four stretches. The receiver has more antennas, so it stands for the BS."""
    (log := csiread.Atheros(str(file), 3, 2, if_report=False)).read()
    return log.csi[: 4 * PACKETS].mT.reshape(4, PACKETS, -1, 2, 3)


def asus(folder: Path) -> np.ndarray:
    """Every fourth carrier of 80 MHz, which passes over the pilots and the centre."""
    files = sorted(folder.glob("test_github_*/csi_data.mat"))
    return np.array([loadmat(file)["csi_data"][:PACKETS, 6:251:4] for file in files])


def array_table(channels: np.ndarray, place: np.ndarray, undoing: np.ndarray) -> str:
    phases = np.random.default_rng(0).uniform(0, 2 * np.pi, (DRAWS, channels.shape[-1]))
    arrays = {
        "the authors' calibration": [channels],
        "synthetic offsets": [channels * np.exp(1j * draw) for draw in phases],
        "as measured": [channels * undoing[place, None, None]],
    }
    rows = []
    for name, draws in arrays.items():
        for calibrated in (False, True):
            scores = np.mean([_scores(draw, place, calibrated) for draw in draws], axis=0)
            row = {"ports": name, "calibrated": "yes" if calibrated else "no"}
            rows.append(row | dict(zip(COLUMNS, map("{:.3f}".format, scores), strict=True)))
    return tabulate(rows)


def _scores(channels: np.ndarray, place: np.ndarray, calibrated: bool) -> np.ndarray:
    """The mean over the frames, with each place calibrated from the others alone."""
    scores = []
    for here in place == np.arange(PLACES)[:, None]:
        calibration = calibrate(channels[~here], PANEL) if calibrated else None
        options = {"panel": PANEL, "calibration": calibration, "baselines": False}
        own = evaluate(channels[here], "universal", bits=BITS, **options)
        books = evaluate(channels[here], CODEBOOKS, **options)
        scores.append([result.sgcs for result in own.results + books.results])
    return np.average(scores, axis=0, weights=np.bincount(place))


def from_frame_to_frame(channels: np.ndarray, place: np.ndarray) -> float:
    """The SGCS of a frame's exact eigenvectors, on the next frame of the same place."""
    vectors = eigenvectors(channels.reshape(len(channels), 13, 4, -1).astype(np.complex64), 1)
    return layer_sgcs(vectors[1:], vectors[:-1])[np.diff(place) == 0].mean()


def wifi_row(name: str, captures: np.ndarray, panel: str, subbands: int) -> dict[str, str]:
    def score(channels: np.ndarray, **options: object) -> str:
        options |= {"panel": panel, "subbands": subbands, "bits": WIFI_BITS, "baselines": False}
        return f"{evaluate(channels, 'universal', **options).results[0].sgcs:.3f}"

    stream = {"stream": True, "every": 1, "warm_up": WARM_UP}
    return {
        "radio": name,
        "captures": str(len(captures)),
        "single": score(np.concatenate(captures[:, WARM_UP:])),
        "stream": score(captures, **stream),
        "a packet late": score(captures, **stream, delay=1),
        "and predicted": score(captures, **stream, delay=1, ahead=1),
    }


def main(folder: Path) -> None:
    channels, place, undoing = powder(folder / "icasp/data")
    print(f"POWDER, {len(channels)} frames\n{array_table(channels, place, undoing)}")
    print(f"From one frame to the next: {from_frame_to_frame(channels, place):.3f}\n")
    cards = [
        ("Intel", intel(folder / "CSIKit/CSIKit/data/intel/activity"), "2x1", 15),
        ("Atheros", atheros(folder / "csiread/material/atheros/dataset/ath_csi_1.dat"), "3x1", 14),
        ("Asus", asus(folder / "UbiLocate/matlab_scripts/mat_files"), "4x1", 13),
    ]
    print(f"Wi-Fi, {WIFI_BITS} bits\n{tabulate([wifi_row(*card) for card in cards])}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
