"""`csilink models`."""

import json

from csilink.channel.subbands import DEFAULT_SUBBANDS, MAX_SUBBANDS
from csilink.codecs.base import Model
from csilink.codecs.codebooks.doppler import PERIODS
from csilink.errors import OptionError, counted
from csilink.formats.tables import tabulate
from csilink.panel import Panel
from csilink.registry import RETIRED_MODELS, Catalog, load_codec, load_model, shipped_names
from csilink_cli.arguments import Models


def run(args: Models) -> None:
    models = _chosen(args)
    if args.json:
        print(json.dumps([model.describe() for model in models], indent=2))
        return
    print(tabulate([_row(model) for model in models]))
    if not (args.model or args.panel):
        print("\nThe first is the default. --panel and --subbands list all for those channels.")


def _chosen(args: Models) -> list[Model]:
    """With a panel, each model's codec for it, which knows its budgets and its pairing ID."""
    if not args.panel:
        if args.subbands:
            raise OptionError("--subbands goes with --panel.")
        return [load_model(model) for model in args.model] or [
            model
            for model in Catalog().listed()
            if (model.wraps or model).name not in RETIRED_MODELS
        ]
    subbands = args.subbands or DEFAULT_SUBBANDS
    names = args.model or shipped_names(Panel.of(args.panel), subbands, max(PERIODS))
    if not names:
        raise OptionError(
            f"Nothing installed fits {args.panel} and {counted(subbands, 'subband')}. "
            f"The default model takes 1 to {MAX_SUBBANDS} subbands."
        )
    return [load_codec(name, args.panel, args.subbands) for name in names]


def _row(model: Model) -> dict[str, str]:
    row = {
        "model": model.name,
        "panel": str(model.panel or "any"),
        "subbands": str(model.subbands or f"1-{MAX_SUBBANDS}"),
    }
    if budgets := model.describe()["bits"]:
        least, default, most = (budgets[0][name] for name in ("least", "default", "most"))
        row["ranks"] = "1" if len(budgets) == 1 else f"1-{len(budgets)}"
        row["rank-1 bits"] = str(most) if least == most else f"{least}-{most}"
        row["default bits"] = str(default)
    return row | {"pairing ID": model.pairing_id}
