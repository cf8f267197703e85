"""The config of a run on a user's own data, derived from a shipped model's."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from csilink.codecs.manifest import Manifest
from csilink.errors import OptionError, explain
from csilink.registry import DEFAULT_MODEL
from csilink_data.link_set import LinkSet
from csilink_train.config import NAMED_SOURCES, Config
from csilink_train.run import starting_model

DEFAULT_MINUTES = 10.0
# Short rounds, so that a run of a few minutes validates often.
_ROUND_SPLIT = 4
_GOING_ON_RATE = 0.25


def derive(
    folder: Path,
    config: str | None,
    data: str | None,
    start_from: str | None,
    subband_khz: float | None = None,
    scene: str | None = None,
    **given: Any,
) -> Config:
    """`given` holds fields of `Config`, or None for those that keep their value.

    Where neither they, the model nor the config state the panel or the subbands, a list does.
    """
    if config and start_from:
        raise OptionError("--from brings its model's own config, so it cannot go with --config.")
    if start_from:
        manifest = starting_model(start_from).manifest
        base, stated = inherited(manifest), {"panel", "subbands"} if manifest.panel else set()
    else:
        base = Config.load(config or DEFAULT_MODEL)
        stated = base.model_fields_set
    fields = base.model_dump()
    fields["start_from"] = start_from or base.start_from
    if not config:
        fields["name"] = (
            re.sub(r"[^A-Za-z0-9_.-]", "-", folder.resolve().name).strip("_.-")[:64] or "model"
        )
    source = data or base.data.source
    lists = None if source in NAMED_SOURCES else LinkSet.load(Path(source))
    if lists is not None and lists.band:
        own = {"panel": str(lists.panel), "subbands": lists.band.subbands}
        fields |= {name: value for name, value in own.items() if name not in stated}
    if data:
        fields["data"]["source"] = data
        if not config:
            fields["data"] |= {"subband_khz": None, "scene": None}
        if not config or (lists is None and data not in NAMED_SOURCES):
            fields["data"]["averaged_share"] = 0.0
    for name, value in (("subband_khz", subband_khz), ("scene", scene)):
        fields["data"][name] = value or fields["data"][name]
    if (data or start_from) and not config:
        fields["minutes"] = DEFAULT_MINUTES
    fields |= {name: value for name, value in given.items() if value is not None}
    if fields["minutes"] and not base.minutes:
        fields["data"]["links_per_round"] = max(1, base.data.links_per_round // _ROUND_SPLIT)
        fields["data"]["validation_links"] = min(512, base.data.validation_links)
        for schedule in _schedules(fields["recipe"]):
            schedule["rounds"] *= _ROUND_SPLIT
            schedule["patience"] *= _ROUND_SPLIT
    for schedule in _schedules(fields["recipe"]) if start_from and not base.start_from else []:
        schedule["learning_rate"] *= _GOING_ON_RATE
    try:
        return Config.model_validate(fields)
    except ValidationError as error:
        raise OptionError(f"An option is wrong: {explain(error)}.") from None


def inherited(manifest: Manifest) -> Config:
    """The config to go on from: its kind's, with all of the model's record that still fits it.

    The record decides nothing about the model, so whatever else it holds is passed over, and the
    manifest itself has the last word.
    """
    config = Config.load(manifest.kind)
    stated = {"panel": manifest.panel, "subbands": manifest.subbands, "recipe": manifest.parameters}
    for path, value in [*_leaves(manifest.training.get("config")), *_leaves(stated)]:
        section = fields = config.model_dump()
        with suppress(KeyError, TypeError, IndexError, ValidationError):
            for key in path[:-1]:
                section = section[key]
            section[path[-1]] = value
            config = Config.model_validate(fields)
    return config


def _leaves(value: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    if not isinstance(value, dict):
        yield path, value
        return
    for key, part in value.items():
        yield from _leaves(part, (*path, key))


def _schedules(section: dict[str, Any]) -> list[dict[str, Any]]:
    if "rounds" in section:
        return [section]
    return [
        found for part in section.values() if isinstance(part, dict) for found in _schedules(part)
    ]
