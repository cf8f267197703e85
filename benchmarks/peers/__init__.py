"""The default codec on general model servers, each run as `python -m MODULE END PORT BATCH`.

They get no access log, and batch across requests if BATCH > 1. They pin other versions of FastAPI,
so they run in an environment of their own.
"""

import gc
import itertools

import numpy as np
import orjson

from csilink import Decoder, Encoder, Reports
from csilink.formats import npy

BATCH_WAIT_S = 0.002
_calls = itertools.count()
_encoder = Encoder.load(panel="8x4")
_decoder = Decoder(_encoder.codec)


def answer(end: str, bodies: list[bytes]) -> list[bytes]:
    """What the UE or the BS would reply to each of these one-report bodies."""
    if next(_calls) == 2:
        # As csilink's own services do once they are warm.
        gc.freeze()
    if end == "ue":
        reports = _encoder.encode(np.stack([npy.loads(body) for body in bodies]))
        return [orjson.dumps(reports.to_dict() | {"reports": [report]}) for report in reports]
    joined = Reports.join(Reports.from_json(body) for body in bodies)
    return [npy.dumps(precoder[None]) for precoder in _decoder.decode(joined)]
