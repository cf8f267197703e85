"""`csilink evaluate`."""

import re
from inspect import signature
from pathlib import Path

from csilink import evaluate
from csilink.errors import OptionError, quote
from csilink.options import Layout
from csilink.registry import load_model
from csilink_cli.arguments import Evaluate
from csilink_cli.common import (
    advise_calibration,
    check_outputs,
    model_folders,
    open_channels,
    open_truth,
    progress,
)

# The reader takes those of a layout.
_KEYWORDS = signature(evaluate).parameters.keys() - Layout.__annotations__.keys()


def run(args: Evaluate) -> None:
    own, pairs = _precoders(args.precoders), [_pair(text) for text in args.compare]
    inputs = [
        args.file,
        args.truth,
        args.uplink,
        args.calibration,
        *(file for file, _ in own.values()),
    ]
    check_outputs([args.per_sample, args.plot], [*inputs, *model_folders(args.model)])
    models = [load_model(model) for model in args.model]
    channels = open_channels(args.file, args, models, stream=args.stream)
    # An option that `evaluate` has under the same name goes to it as it is, unless it is set here.
    options = {name: value for name, value in vars(args).items() if name in _KEYWORDS}
    options |= {
        "bits": [bits for given in args.bits for bits in given],
        "precoders": own,
        "baselines": not args.no_baselines,
        "compare": pairs,
        "truth": open_truth(args.file, args, models, args.stream),
        "uplink": args.uplink and open_channels(args.uplink, args, models, stream=args.stream),
        "nack_delay": None if args.no_nacks else args.nack_delay,
    }
    with progress(len(channels), "Scoring") as bar:
        summary = evaluate(channels, models or None, progress=bar.update, **options)
    print(summary.model_dump_json(indent=2) if args.json else summary, flush=True)
    if not args.calibration:
        advise_calibration(args.file, args, channels, models)


def _precoders(texts: tuple[str, ...]) -> dict[str, tuple[Path, float]]:
    own = {}
    for text in texts:
        match = re.fullmatch(r"([^=]+)=(.+):([0-9]{1,9}(?:\.[0-9]+)?)", text)
        if not match:
            raise OptionError(f"{quote(text)} is not NAME=W.npy:BITS.")
        if match[1] in own:
            raise OptionError(f"Two sets of precoders have the name {quote(match[1])}.")
        own[match[1]] = Path(match[2]), float(match[3])
    return own


def _pair(text: str) -> tuple[str | int, str | int]:
    rows = [row.strip() for row in text.split(",")]
    if len(rows) != 2:
        raise OptionError(f"--compare takes two rows with a comma between, not {quote(text)}.")
    one, other = (int(row) if re.fullmatch("[0-9]{1,9}", row) else row for row in rows)
    return one, other
