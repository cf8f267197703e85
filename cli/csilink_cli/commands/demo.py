"""`csilink demo`."""

import time
from contextlib import ExitStack

import numpy as np

from csilink.client import Client
from csilink.codecs.base import Codec
from csilink.errors import OptionError
from csilink.formats.tables import tabulate
from csilink.panel import Panel
from csilink.registry import DEFAULT_MODEL, load_codec
from csilink_cli.arguments import Demo
from csilink_cli.processes import service
from csilink_train.data.paths import centres
from csilink_train.data.sets import stored

_SHOWN = (
    DEFAULT_MODEL,
    "paper",
    "adapted-etype2-c2-8x4",
    "etype2-c1-8x4",
    "etype2-c3-8x4",
    "beam-8x4",
)
_PANEL, _SUBBANDS = Panel(8, 4), 13
_TIMED_REPORTS = 25


def run(args: Demo) -> None:
    models = _models(args)
    served = [option for model in models for option in ("--model", model)]
    channels = stored("sample").channels(_PANEL, centres(_SUBBANDS))
    print("Starting both services. The first start compiles for a minute or so.", flush=True)
    with ExitStack() as stack:
        bs = stack.enter_context(service("bs", *served))
        ue = stack.enter_context(service("ue", "--bs-url", bs.url, *served))
        bs.wait_for()
        ue.wait_for()
        print(f"UE on {ue.url}, BS on {bs.url}")
        print(
            f"Sending {len(channels)} channels, ray-traced at sites that no model trained on.\n",
            flush=True,
        )
        client = stack.enter_context(Client(ue.url))
        rows = [_row(client, codec, channels, args) for codec in models.values()]
    print(tabulate(rows))
    print("\nSGCS is 1 for a perfect precoder. The round trip is the median for one report, from")
    print("here to the UE, on to the BS and back. Both services have stopped.")


def _models(args: Demo) -> dict[str, Codec]:
    """Of the usual models, those that can meet the options; of the user's own, all or an error."""
    models = {}
    for number, model in enumerate(args.model or _SHOWN):
        codec = load_codec(model)
        if (codec.panel, codec.subbands) != (_PANEL, _SUBBANDS):
            raise OptionError(f"The demo's channels are for {_PANEL} and {_SUBBANDS} subbands.")
        try:
            codec.check_options(args.bits, args.rank, args.effort)
            models[model] = codec
        except OptionError:
            if args.model or number == 0:
                raise
    return models


def _row(client: Client, codec: Codec, channels: np.ndarray, args: Demo) -> dict[str, str]:
    options = {
        "model": codec.pairing_id,
        "bits": args.bits,
        "rank": args.rank,
        "effort": args.effort,
    }
    feedback, seconds = client.feedback(channels, **options), []
    for channel in channels[:_TIMED_REPORTS]:
        started = time.perf_counter()
        client.feedback(channel, **options)
        seconds.append(time.perf_counter() - started)
    first = feedback.reports[0]
    return {
        "model": codec.name,
        "bits": f"{np.mean([len(report) for report in feedback.reports]):.0f}",
        "SGCS": f"{np.nanmean(feedback.sgcs):.3f}",
        "round trip": f"{1e3 * np.median(seconds):.1f} ms",
        "first report": first if len(first) <= 45 else f"{first[:42]}...",
    }
