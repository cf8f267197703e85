"""`csilink demo`."""

import time
from contextlib import ExitStack

import numpy as np

from csilink.channel.subbands import DEFAULT_SUBBANDS
from csilink.client import Client
from csilink.codecs.base import Codec
from csilink.errors import OptionError
from csilink.formats.tables import tabulate
from csilink.panel import Panel
from csilink.registry import load_codec, load_model, shipped_names
from csilink_cli.arguments import Demo
from csilink_cli.processes import service
from csilink_cli.walk import walk
from csilink_data import sets
from csilink_data.paths import centres

_SCENE = "sample"
# Shown beside the learned models, where the panel has them.
_CODEBOOKS = ("adapted-etype2-c2", "etype2-c1", "etype2-c3", "beam")
_TIMED_REPORTS = 25


def run(args: Demo) -> None:
    panel = Panel.of(args.panel or sets.usual_panel(_SCENE))
    models = _models(args, panel)
    served = [option for model in models for option in ("--model", model)]
    served += ["--panel", str(panel)]
    chunks = sets.channels(_SCENE, sets.stored(_SCENE), panel, centres(DEFAULT_SUBBANDS))
    channels = np.concatenate(list(chunks))
    print("Starting both services. The first start compiles for half a minute or more.", flush=True)
    with ExitStack() as stack:
        bs = stack.enter_context(service("bs", *served))
        ue = stack.enter_context(service("ue", "--bs-url", bs.url, *served))
        bs.wait_for()
        ue.wait_for()
        print(f"UE on {ue.url}, BS on {bs.url}")
        print(
            f"Sending {len(channels)} channels of the panel {panel}, ray-traced at sites that no "
            "model trained on.\n",
            flush=True,
        )
        client = stack.enter_context(Client(ue.url))
        rows = [_row(client, codec, channels, args) for codec in models.values()]
        print(tabulate(rows))
        print("\nSGCS is 1 for a perfect precoder. The round trip is the median for one report,")
        print("from here to the UE, on to the BS and back.\n", flush=True)
        at_bs = stack.enter_context(Client(bs.url))
        print(walk(client, at_bs, next(iter(models.values())), _SCENE, args))
    print("\nBoth services have stopped.")


def _models(args: Demo, panel: Panel) -> dict[str, Codec]:
    """Of the usual models, those that can meet the options; of the user's own, all or an error."""
    models = {}
    for number, model in enumerate(args.model or _usual(panel)):
        codec = load_codec(model, panel, DEFAULT_SUBBANDS)
        try:
            codec.check_options(args.bits, args.rank)
            models[model] = codec
        except OptionError:
            if args.model or number == 0:
                raise
    return models


def _usual(panel: Panel) -> list[str]:
    fitting = shipped_names(panel, DEFAULT_SUBBANDS)
    codebooks = [name for family in _CODEBOOKS if (name := f"{family}-{panel}") in fitting]
    usual = [name for name in fitting if load_model(name).learned] + codebooks
    if not usual:
        raise OptionError(f"No model here takes the panel {panel}.")
    return usual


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
