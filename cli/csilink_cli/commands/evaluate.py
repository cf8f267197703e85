"""`csilink evaluate`."""

import re
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

from csilink import read_channels
from csilink.channel.eigen import MAX_RANK
from csilink.codecs.base import Codec
from csilink.codecs.codebooks.base import DEFAULT_SUBBANDS, Codebook
from csilink.errors import OptionError, quote
from csilink.evaluation import run as evaluation
from csilink.evaluation.baselines import baselines
from csilink.evaluation.per_sample import SampleWriter
from csilink.evaluation.run import Setup
from csilink.evaluation.schemes import CodecScheme, Scheme, StoredScheme
from csilink.evaluation.summary import Summary, summarise
from csilink.evaluation.table import render
from csilink.evaluation.tally import Tally
from csilink.formats.files import atomic_write
from csilink.formats.pictures import check_picture, save_picture
from csilink.panel import Panel
from csilink.registry import load_codec, shipped_names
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
    if args.plot:
        check_picture(args.plot)
    codecs = [load_codec(model) for model in args.model or []]
    panel, subbands = _shape(args, codecs)
    schemes = _chosen(codecs, args) if codecs else _all_shipped(panel, subbands, args)
    read, options = partial(read_channels, panel=panel, subbands=subbands), args.reading
    channels = read(args.file, **options)
    options["key"] = args.truth_key or args.key
    truth = read(args.truth, **options) if args.truth else None
    setup = Setup(
        channels, panel, subbands, args.rank, truth, args.estimation_snr_db, args.snr_db, args.seed
    )
    shape = len(channels), subbands, panel.ports, args.rank
    schemes += [StoredScheme(*entry, shape) for entry in own]
    if not schemes:
        raise OptionError(f"No shipped model fits {panel}, {subbands} subbands and these options.")
    added = [] if args.no_baselines else baselines(setup, args.effort, schemes)
    summary = evaluate(setup, schemes, added, args.per_sample, args.plot)
    print(summary.model_dump_json(indent=2) if args.json else render(summary))


def evaluate(
    setup: Setup,
    asked: Sequence[Scheme],
    added: Sequence[Scheme],
    per_sample: Path | None = None,
    plot: Path | None = None,
) -> Summary:
    schemes = [*asked, *added]
    tally = Tally(len(schemes), setup.rank)
    with ExitStack() as stack:
        bar, writer = stack.enter_context(progress(len(setup.channels), "Scoring")), None
        if per_sample:
            names = [scheme.name for scheme in schemes]
            writer = SampleWriter(stack.enter_context(atomic_write(per_sample)), names, setup.rank)
        for scores in evaluation.run(setup, schemes):
            tally.add(scores)
            if writer:
                writer.add(scores)
            bar.update(scores.bits.shape[1])
        summary = summarise(setup, schemes, len(asked), tally)
    if plot:
        from csilink.evaluation.plot import draw

        save_picture(draw(summary, tally), plot)
    return summary


def _shape(args: Evaluate, codecs: list[Codec]) -> tuple[Panel, int]:
    panel = Panel.parse(args.panel) if args.panel else codecs[0].panel if codecs else Panel(8, 4)
    subbands = args.subbands or (codecs[0].subbands if codecs else DEFAULT_SUBBANDS)
    for codec in codecs:
        if (codec.panel, codec.subbands) != (panel, subbands):
            raise OptionError(
                f"{codec.name} is for the panel {codec.panel} and {codec.subbands} subbands, but "
                f"this evaluation is for {panel} and {subbands}."
            )
    return panel, subbands


def _chosen(codecs: list[Codec], args: Evaluate) -> list[Scheme]:
    budgets = (
        (codec, codec.check_options(bits, args.rank, args.effort))
        for codec in codecs
        for bits in args.budgets
    )
    return [CodecScheme(codec, bits, args.effort) for codec, bits in dict.fromkeys(budgets)]


def _all_shipped(panel: Panel, subbands: int, args: Evaluate) -> list[Scheme]:
    """Learned models at each budget that they can meet, and codebooks at their own length."""
    if not 1 <= args.rank <= MAX_RANK:
        raise OptionError(f"rank is 1 to {MAX_RANK}, not {args.rank}.")
    schemes: dict[Scheme, None] = {}
    for codec in map(load_codec, shipped_names(panel, subbands)):
        for bits in [None] if isinstance(codec, Codebook) else args.budgets:
            with suppress(OptionError):
                schemes[
                    CodecScheme(
                        codec, codec.check_options(bits, args.rank, args.effort), args.effort
                    )
                ] = None
    return list(schemes)


def _parse_precoders(text: str) -> tuple[str, Path, float]:
    # A name starts with a letter or a digit, so that no spreadsheet takes it for a formula.
    match = re.fullmatch(r"([^\W_][\w .+()/-]{0,63})=(.+):([0-9]{1,9}(?:\.[0-9]+)?)", text)
    if not match:
        raise OptionError(
            f"{quote(text)} is not NAME=W.npy:BITS. A name starts with a letter or a digit, and "
            "may go on with spaces and _.+-()/ too."
        )
    return match[1], Path(match[2]), float(match[3])
