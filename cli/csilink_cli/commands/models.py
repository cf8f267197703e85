"""`csilink models`."""

import json

from csilink.codecs.base import Codec
from csilink.codecs.codebooks.names import PANELS
from csilink.errors import OptionError
from csilink.formats.tables import tabulate
from csilink.panel import Panel
from csilink.registry import Catalog, load_codec, shipped_names
from csilink_cli.arguments import Models


def run(args: Models) -> None:
    names = args.model or (
        shipped_names(Panel.parse(args.panel), args.subbands) if args.panel else None
    )
    if names == []:
        raise OptionError(
            f"Nothing shipped fits {args.panel} and {args.subbands} subbands. Train a model with "
            f"`csilink train`. Codebooks take 3 to 19 subbands, on {', '.join(map(str, PANELS))}."
        )
    codecs = [load_codec(model) for model in names or Catalog().listed()]
    if args.json:
        print(json.dumps([codec.describe() for codec in codecs], indent=2))
        return
    print(tabulate([_row(codec) for codec in codecs]))
    if not names:
        print("\nThe first is the default. --panel and --subbands list the codebooks of others.")


def _row(codec: Codec) -> dict[str, str]:
    least, default, most = codec.budget(1)
    return {
        "model": codec.name,
        "panel": str(codec.panel),
        "subbands": str(codec.subbands),
        "ranks": "1" if codec.max_rank == 1 else f"1-{codec.max_rank}",
        "rank-1 bits": str(most) if least == most else f"{least}-{most}",
        "default": str(default),
        "pairing ID": codec.pairing_id,
    }
