"""`csilink evaluate`."""

import re
from functools import partial
from pathlib import Path

from csilink import evaluate, read_channels
from csilink.errors import OptionError, quote
from csilink.panel import Panel
from csilink.registry import load_model
from csilink_cli.arguments import Evaluate
from csilink_cli.common import check_outputs, model_folders, progress


def run(args: Evaluate) -> None:
    own = [_parse_precoders(text) for text in args.precoders]
    inputs = [
        args.file,
        args.truth,
        *(file for _, file, _ in own),
        *model_folders(args.model or []),
    ]
    check_outputs([args.per_sample, args.plot], inputs)
    models = [load_model(model) for model in args.model or []]
    panel = args.panel or (models and models[0].panel) or "8x4"
    subbands = args.subbands or (models and models[0].subbands) or 13
    for model in models:
        model.check_geometry(Panel.of(panel), subbands)
    read, options = partial(read_channels, panel=panel, subbands=subbands), args.reading
    channels = read(args.file, **options)
    options["key"] = args.truth_key or args.key
    with progress(len(channels), "Scoring") as bar:
        summary = evaluate(
            channels,
            models or None,
            panel=panel,
            bits=[bits for bits in args.budgets if bits is not None],
            rank=args.rank,
            effort=args.effort,
            precoders={name: (file, bits) for name, file, bits in own},
            baselines=not args.no_baselines,
            truth=read(args.truth, **options) if args.truth else None,
            estimation_snr_db=args.estimation_snr_db,
            snr_db=args.snr_db,
            seed=args.seed,
            per_sample=args.per_sample,
            plot=args.plot,
            progress=bar.update,
        )
    print(summary.model_dump_json(indent=2) if args.json else summary)


def _parse_precoders(text: str) -> tuple[str, Path, float]:
    # A name starts with a letter or a digit, so that no spreadsheet takes it for a formula.
    match = re.fullmatch(r"([^\W_][\w .+()/-]{0,63})=(.+):([0-9]{1,9}(?:\.[0-9]+)?)", text)
    if not match:
        raise OptionError(
            f"{quote(text)} is not NAME=W.npy:BITS. A name starts with a letter or a digit, and "
            "may go on with spaces and _.+-()/ too."
        )
    return match[1], Path(match[2]), float(match[3])
