"""The config of a run on a user's own data, derived from a shipped model's."""

import re
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from csilink.errors import OptionError, explain
from csilink.registry import DEFAULT_MODEL
from csilink_train.config import Config
from csilink_train.run import starting_model

DEFAULT_MINUTES = 10.0
# Short rounds, so that a run of a few minutes validates often.
_ROUND_SPLIT = 4
_GOING_ON_RATE = 0.25


def derive(
    folder: Path, config: str | None, data: str | None, start_from: str | None, **given: Any
) -> Config:
    """`given` holds fields of `Config`, or None for those that keep their value."""
    if config and start_from:
        raise OptionError("--from brings its model's own config, so it cannot go with --config.")
    if start_from:
        base = Config.model_validate(starting_model(start_from).manifest.training["config"])
    else:
        base = Config.load(config or DEFAULT_MODEL)
    fields = base.model_dump()
    fields["start_from"] = start_from or base.start_from
    if not config:
        fields["name"] = (
            re.sub(r"[^A-Za-z0-9_.-]", "-", folder.resolve().name).strip("_.-")[:64] or "model"
        )
    if data:
        fields["data"] |= {"source": data, "averaged_share": 0.0}
    if (data or start_from) and not config:
        fields["minutes"] = DEFAULT_MINUTES
    fields |= {name: value for name, value in given.items() if value is not None}
    if fields["minutes"] and not base.minutes:
        fields["data"]["links_per_round"] = max(1, base.data.links_per_round // _ROUND_SPLIT)
        fields["data"]["validation_links"] = min(512, base.data.validation_links)
        for schedule in _schedules(fields["recipe"]):
            schedule["rounds"] *= _ROUND_SPLIT
            schedule["batch"] = min(schedule["batch"], 256)
    for schedule in _schedules(fields["recipe"]) if start_from and not base.start_from else []:
        schedule["learning_rate"] *= _GOING_ON_RATE
    try:
        return Config.model_validate(fields)
    except ValidationError as error:
        raise OptionError(f"An option is wrong: {explain(error)}.") from None


def _schedules(section: dict[str, Any]) -> list[dict[str, Any]]:
    if "rounds" in section:
        return [section]
    return [
        found for part in section.values() if isinstance(part, dict) for found in _schedules(part)
    ]
