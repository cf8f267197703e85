"""What `tests/stored/reports` holds."""

from pathlib import Path

import numpy as np

import csilink_zoo
from tests.channels import STORED

ZOO = Path(csilink_zoo.__file__).parent
FOLDER = STORED / "reports"
# A few subbands are enough: a report that is misread is wrong in all of them.
SUBBANDS = [0, 7]
# The model, the budget and the rank.
CASES = [
    ("paper", 45, 1),
    *(
        (model, *case)
        for model in ("urban-8x4", "macro-8x2-dualpol")
        for case in [(21, 1), (23, 1), (73, 1), (125, 2), (400, 4), (1024, 1)]
    ),
    ("type1-8x2-dualpol", 22, 3),
    ("type1-8x8-dualpol", 25, 2),
    ("type1-8x3-dualpol", 24, 4),
    ("type1b-16x4-dualpol", 100, 3),
    ("etype2-c3-8x2-dualpol", 211, 4),
    ("etype2-c6-8x4", 284, 1),
    ("adapted-etype2-c4-8x4", 99, 1),
    ("doppler4-c3-8x2-dualpol", 389, 2),
    ("beam-8x4", 9, 1),
    ("auto:paper", 75, 1),
]
# The panel, the subbands and the options. Each geometry has a least budget and the largest.
UNIVERSAL = {
    "universal-odd": ("5x3", 11, {"bits": [20, 90, 44, 2048, 2048], "rank": [1, 2, 3, 4, 1]}),
    "universal-small": (
        "2x1-dualpol", 8, {"bits": [16, 64, 2048, 52, 300], "rank": [1, 2, 3, 4, 4]},
    ),
    "universal-large": ("16x4-dualpol", 19, {"bits": [23, 2048, 47, 200], "rank": [1, 2, 3, 4]}),
    "universal-wide": ("16x8-dualpol", 37, {"bits": [24, 2048, 48, 200], "rank": [1, 2, 3, 4]}),
    "universal-auto": (
        "8x2-dualpol", 13,
        {"bits": [53, 120, 300, 600], "rank": "auto", "cqi": "subband", "snr_db": [0, 5, 20, 35]},
    ),
}  # fmt: skip
# Whether each is a former stream, which can only be read.
STREAMS = {"universal-stream": True, "universal-settled": False}
# By step, the UEs whose reports never arrive. The NACK comes two steps later.
LOST = {5: [0], 13: [3], 24: [1]}


def stem(model, bits, rank):
    return FOLDER / f"{model.replace(':', '-')}-{bits}-{rank}"


def kept(steps):
    """What is stored of some steps' readings. Precoders are filled out to four layers."""
    precoders = [step["precoders"][:, SUBBANDS] for step in steps]
    filled = [np.pad(each, [(0, 0)] * 3 + [(0, 4 - each.shape[3])]) for each in precoders]
    names = [name for name in ("rank", "cqi", "subband_cqi") if steps[0][name] is not None]
    return {"precoders": np.array(filled)} | {name: [s[name] for s in steps] for name in names}


def store(name, steps):
    np.savez_compressed(FOLDER / name, **kept(steps))


def assert_stored(name, steps):
    found = kept(steps)
    with np.load(FOLDER / f"{name}.npz") as stored:
        for field, expected in stored.items():
            np.testing.assert_allclose(found[field], expected, atol=1e-4, err_msg=field)
