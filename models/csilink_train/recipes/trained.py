"""What a recipe hands back."""

from collections.abc import Mapping
from typing import Any

from csilink.codecs.manifest import Manifest
from csilink.panel import Panel
from csilink_train.config import MIXTURE, Config

Trained = tuple[Manifest, Mapping[str, bytes]]


def manifest(config: Config, parameters: dict[str, Any]) -> Manifest:
    """A model is for the geometry that it was trained on, or for any if it has seen them all."""
    if config.data.source == MIXTURE:
        return Manifest(name=config.name, kind=config.recipe.kind, parameters=parameters)
    return Manifest(
        name=config.name,
        kind=config.recipe.kind,
        panel=config.panel,
        port_order=Panel.parse(config.panel).port_order,
        subbands=config.subbands,
        parameters=parameters,
    )
