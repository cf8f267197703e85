"""A whole training run, from a config to a model folder."""

import math
import shutil
import sys
import time
from collections.abc import Callable
from pathlib import Path

from pydantic import ValidationError

from csilink.channel.channels import Channels
from csilink.channel.subbands import MAX_SUBBANDS
from csilink.codecs.learned import LearnedModel
from csilink.codecs.manifest import MANIFEST
from csilink.codecs.universal.model import UniversalModel
from csilink.errors import FileError, OptionError, counted
from csilink.formats.files import atomic_write
from csilink.panel import Panel
from csilink.reading import read_channels
from csilink.registry import load_model
from csilink_data import sets
from csilink_data.band import Band
from csilink_data.clusters import Clusters
from csilink_data.link_set import LinkSet
from csilink_data.rays import Rays
from csilink_train.config import (
    MIXTURE,
    NAMED_SOURCES,
    Config,
    DataSection,
    PaperRecipe,
    StreamsRecipe,
    UniversalRecipe,
    no_longer_trained,
)
from csilink_train.loop import Trainer
from csilink_train.mixture import Mixture
from csilink_train.nets.temporal_prior import StreamContext
from csilink_train.recipes import paper
from csilink_train.recipes.universal import model as universal
from csilink_train.recorded import Recorded
from csilink_train.samples import Samples, Trainable
from csilink_train.sources import OneGeometry

CHECKPOINTS = "checkpoints"
MAX_PLACES = 4096
# Of a time limit, this much is kept for the export and the closing table.
_CLOSING_S, _CLOSING_SHARE = 45.0, 0.5


def train(config: Config, folder: Path, read: Callable[..., Channels] = read_channels) -> Samples:
    """Train into `folder`, or go on where a run of the same config stopped.

    `read` opens a file of channels, given `panel` and `subbands`.
    """
    limit_s = 60 * config.minutes if config.minutes else math.inf
    deadline = time.monotonic() + limit_s - min(_CLOSING_S, _CLOSING_SHARE * limit_s)
    panel, recipe = Panel.parse(config.panel), config.recipe
    start = starting_model(config.start_from) if config.start_from else None
    _check_fit(config, panel, start)
    _check_data(config.data)
    _check_folder(config, folder)
    checkpoints = folder / CHECKPOINTS
    links = None if config.data.source == "uma-train" else _links(config, panel, read)
    checkpoints.mkdir(parents=True, exist_ok=True)
    with atomic_write(checkpoints / "config.json") as stream:
        stream.write(config.model_dump_json().encode())
    if links is None:
        links = LinkSet(_drops(checkpoints / "drops.npz"), "uma-train")
    samples, trainer = Samples(links, config), Trainer(checkpoints, config.seed, deadline)
    print(_announcement(config, links, samples), file=sys.stderr)
    record = {"config": config.model_dump(), "stages": trainer.log}
    if isinstance(recipe, StreamsRecipe):
        assert isinstance(start, UniversalModel)
        mixture = _mixture(config, checkpoints)
        manifest, contents = universal.train_streams(config, recipe, mixture, trainer, start)
        record = start.manifest.training | {"streams": record}
    elif isinstance(recipe, UniversalRecipe):
        mixed = config.data.source == MIXTURE
        source = _mixture(config, checkpoints) if mixed else OneGeometry(samples)
        manifest, contents = universal.train(config, recipe, source, trainer, start)
    else:
        manifest, contents = paper.train(config, recipe, samples, trainer, start)
    manifest.training = record
    manifest.write(folder, contents)
    shutil.rmtree(checkpoints)
    return samples


def load_samples(config: Config) -> Samples:
    """The split of links that a run of this config trains and validates on."""
    return Samples(_links(config, Panel.parse(config.panel), read_channels), config)


def starting_model(model: str) -> LearnedModel:
    loaded = load_model(model)
    if not isinstance(loaded, LearnedModel):
        raise OptionError(f"{loaded.name} has no weights to go on from.")
    if loaded.manifest.kind == "aligned":
        raise no_longer_trained(loaded.name)
    return loaded


def _check_fit(config: Config, panel: Panel, start: LearnedModel | None) -> None:
    if isinstance(config.recipe, StreamsRecipe):
        streams = start.streams if isinstance(start, UniversalModel) and not start.panel else None
        if not streams or config.data.source != MIXTURE:
            raise OptionError(
                f"A recipe of the kind streams trains on the {MIXTURE}, and its start_from names "
                "a model that takes any geometry and has streams, such as universal."
            )
        # Other sizes are refused now, before the folder is made.
        StreamContext(config.recipe.state, config.recipe.hidden).restore(streams.tables)
    elif start and start.manifest.kind != config.recipe.kind:
        raise OptionError(
            f"{start.name} is of the kind {start.manifest.kind}, so a recipe of the kind "
            f"{config.recipe.kind} cannot go on from it."
        )
    if not isinstance(config.recipe, PaperRecipe):
        if config.subbands > MAX_SUBBANDS:
            raise OptionError(
                f"A universal model takes 1 to {MAX_SUBBANDS} subbands, not {config.subbands}. "
                "Group the frequencies into fewer (--subbands)."
            )
    elif config.data.source == MIXTURE:
        raise OptionError(f"Only a universal model trains on the {MIXTURE} of geometries.")
    elif panel.ports * config.subbands > MAX_PLACES:
        raise OptionError(f"Ports times subbands may be {MAX_PLACES:,} at most.")
    elif start and (start.panel, start.subbands) != (panel, config.subbands):
        raise OptionError(
            f"{start.name} is for the panel {start.panel} and "
            f"{counted(start.subbands or 0, 'subband')}, not {panel} and {config.subbands}. Train "
            "without --from."
        )


def _check_data(data: DataSection) -> None:
    if data.scene and data.source in NAMED_SOURCES:
        raise OptionError("--scene is only for a ray list that does not state its own.")
    if data.source == MIXTURE and (data.subband_khz or data.sites or not data.augment):
        raise OptionError(
            f"The {MIXTURE} draws its own bands and sites, and varies them all. --subband-khz, and "
            "a config's sites and augment, need other data (--data)."
        )


def _check_folder(config: Config, folder: Path) -> None:
    stored = folder / CHECKPOINTS / "config.json"
    if (folder / MANIFEST).exists():
        raise FileError(f"{folder} already holds a model. Train into another folder.")
    if stored.exists():
        if not _is_stored(config, stored):
            raise FileError(
                f"{folder} holds an unfinished run with other options. Repeat that run's command "
                "to resume it, or train into another folder."
            )
    elif folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise FileError(f"{folder} is not an empty folder. Train into another.")


def _is_stored(config: Config, file: Path) -> bool:
    try:
        return Config.model_validate_json(file.read_bytes()) == config
    except ValidationError:
        return False


def _links(config: Config, panel: Panel, read: Callable[..., Channels]) -> Trainable:
    data = config.data
    if data.source in ("cities", MIXTURE):
        return LinkSet(sets.stored("cities"), "cities")
    if (lists := LinkSet.load(Path(data.source))) is not None:
        lists = lists.of_scene(data.scene) if data.scene else lists
        # Lists that cannot give this panel say so now, before the folder is made.
        lists[:1].channels(panel, Band().frequencies)
        return lists
    if data.subband_khz or data.scene or data.averaged_share:
        raise OptionError(
            f"--subband-khz, --scene and a config's averaged_share are for lists, and "
            f"{data.source} is not one."
        )
    channels = read(data.source, panel=panel, subbands=config.subbands)
    return Recorded.read(channels, panel, config.subbands)


def _announcement(config: Config, links: Trainable, samples: Samples) -> str:
    """What is trained on, since the options, the config, the model and a list each have a say."""
    data, band = config.data, samples.band
    geometry = f"the panel {samples.panel} and {counted(band.subbands, 'subband')}"
    if data.source == MIXTURE:
        return f"Training on the {MIXTURE} of all geometries. The closing table is for {geometry}."
    if not isinstance(links, LinkSet):
        return f"Training on {counted(len(links), 'channel')}, for {geometry}."
    said = (
        f"Training on {counted(len(links), 'link')} of {links.scene or data.source}, for "
        f"{geometry} of {band.subband_khz:g} kHz, with {counted(band.points, 'point')} in each."
    )
    if not (links.band or data.subband_khz or data.source in NAMED_SOURCES):
        said += " The list does not state its band, so give --subband-khz if yours is another."
    return said


def _drops(file: Path) -> Clusters:
    if not file.exists():
        sets.make("uma-train").save(file)
    return Clusters.load(file)


def _mixture(config: Config, checkpoints: Path) -> Mixture:
    file = checkpoints / "rays.npz"
    if config.data.drops and not file.exists():
        from csilink_data.drops import drop_outdoors

        drop_outdoors(config.data.drops, config.seed).save(file)
    drops = Rays.load(file) if config.data.drops else None
    return Mixture(drops, sets.stored("cities"), config.data, config.seed)
