"""The end of the demo: walking UEs, as a stream through both services."""

import numpy as np

from csilink import sgcs
from csilink.channel.subbands import DEFAULT_SUBBANDS
from csilink.client import Client
from csilink.codecs.base import Codec
from csilink.formats.tables import tabulate
from csilink_cli.arguments import Demo
from csilink_data import sets
from csilink_data.motion import moving_channels
from csilink_data.paths import centres

_UES, _STEPS, _PERIOD_MS, _KMH = 16, 40, 20, 3
_LAYER_BITS, _LOSS = 32, 0.1
_SHOWN = (0, 1, 2, 5, 10, 20, 39)


def walk(ue: Client, bs: Client, codec: Codec, scene: str, args: Demo) -> str:
    """What to print of SGCS over time."""
    links, seconds = sets.stored(scene), np.arange(_STEPS) * _PERIOD_MS / 1e3
    links = links[:: len(links) // _UES][:_UES]
    parts = moving_channels(scene, links, codec.panel, centres(DEFAULT_SUBBANDS), seconds, _KMH)
    steps = np.concatenate(list(parts)).swapaxes(0, 1)
    bits = args.bits or max(_LAYER_BITS * args.rank, codec.budget(args.rank).least)
    options = {"model": codec.pairing_id, "bits": bits, "rank": args.rank, "effort": args.effort}
    scores = {"single reports": [ue.feedback(channels, **options).sgcs for channels in steps]}
    for name, loss in {"stream": 0, f"stream, {_LOSS:.0%} lost": _LOSS}.items():
        rng, scores[name] = np.random.default_rng(0), []
        with ue.stream(**options) as sender, bs.stream() as receiver:
            for channels in steps:
                lost = rng.random(_UES) < loss
                scores[name].append(sgcs(channels, receiver.decode(sender.encode(channels), lost)))
                sender.lost(lost)
    rows = [
        {"SGCS at step": name}
        | {str(step): f"{np.nanmean(found[step]):.3f}" for step in _SHOWN}
        | {"mean": f"{np.nanmean(found):.3f}"}
        for name, found in scores.items()
    ]
    title = f"{_UES} UEs walk at {_KMH} km/h, and {codec.name} sends up to {bits} bits"
    return f"{title} every {_PERIOD_MS} ms.\n\n{tabulate(rows)}"
