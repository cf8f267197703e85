"""`csilink inspect`."""

import sys
from pathlib import Path

import numpy as np

from csilink.channel.observation import fit, observe
from csilink.errors import OptionError
from csilink.formats.pictures import check_picture, save_picture
from csilink.panel import Panel
from csilink.poses.stages import draw_stages
from csilink_cli.arguments import Inspect
from csilink_cli.common import check_outputs, open_channels, output_or_default

_USUAL_ROWS, _MOST_ROWS = 4, 16


def run(args: Inspect) -> None:
    output = output_or_default(args.output, Path("stages.png"))
    check_outputs([output], [args.file])
    check_picture(output)
    channels = open_channels(args.file, args)
    geometry = fit(channels, Panel.of(args.panel) if args.panel else None)
    spread = np.unique(np.linspace(0, len(channels) - 1, _USUAL_ROWS).astype(int))
    reports = args.reports or spread.tolist()
    if len(reports) > _MOST_ROWS or max(reports) >= len(channels):
        raise OptionError(f"--reports takes up to {_MOST_ROWS} numbers under {len(channels):,}.")
    chosen = np.concatenate([channels.chunk(report, report + 1) for report in reports])
    vectors = observe(chosen, geometry).vectors
    save_picture(draw_stages(vectors[:, 0], [f"Report {report}" for report in reports]), output)
    print(f"{output}: reports {', '.join(map(str, reports))}", file=sys.stderr)
