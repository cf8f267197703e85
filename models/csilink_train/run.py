"""A whole training run, from a config to a model folder."""

import math
import shutil
import time
from collections.abc import Callable
from pathlib import Path

from csilink.channel.channels import Channels
from csilink.channel.subbands import MAX_SUBBANDS
from csilink.codecs.learned import LearnedModel
from csilink.codecs.manifest import MANIFEST
from csilink.errors import FileError, OptionError
from csilink.formats.files import atomic_write
from csilink.panel import Panel
from csilink.reading import read_channels
from csilink.registry import load_model
from csilink_data import sets
from csilink_data.clusters import Clusters
from csilink_data.paths import centres
from csilink_data.rays import Rays
from csilink_data.recorded import Recorded
from csilink_train.config import MIXTURE, Config, PaperRecipe, UniversalRecipe
from csilink_train.loop import Trainer
from csilink_train.mixture import Mixture, drop_training_links
from csilink_train.recipes import paper
from csilink_train.recipes.aligned import model as aligned
from csilink_train.recipes.universal import model as universal
from csilink_train.samples import Links, Samples
from csilink_train.sources import OneGeometry, Source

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
    _check_folder(config, folder)
    checkpoints = folder / CHECKPOINTS
    links = None if config.data.source == "uma-train" else _links(config, panel, read)
    checkpoints.mkdir(parents=True, exist_ok=True)
    with atomic_write(checkpoints / "config.json") as stream:
        stream.write(config.model_dump_json().encode())
    if links is None:
        links = _drops(checkpoints / "drops.npz")
    samples, trainer = Samples(links, config), Trainer(checkpoints, config.seed, deadline)
    if isinstance(recipe, UniversalRecipe):
        source = _source(config, samples, checkpoints / "rays.npz")
        manifest, contents = universal.train(config, recipe, source, trainer, start)
    elif isinstance(recipe, PaperRecipe):
        manifest, contents = paper.train(config, recipe, samples, trainer, start)
    else:
        manifest, contents = aligned.train(config, recipe, samples, trainer, start)
    manifest.training = {"config": config.model_dump(), "stages": trainer.log}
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
    return loaded


def _check_fit(config: Config, panel: Panel, start: LearnedModel | None) -> None:
    if isinstance(config.recipe, UniversalRecipe):
        if config.subbands > MAX_SUBBANDS:
            raise OptionError(
                f"A universal model takes 1 to {MAX_SUBBANDS} subbands, not {config.subbands}. "
                "For more, train with --config urban-8x4."
            )
    elif config.data.source == MIXTURE:
        raise OptionError(f"Only a universal model trains on the {MIXTURE} of geometries.")
    elif panel.ports * config.subbands > MAX_PLACES:
        raise OptionError(f"Ports times subbands may be {MAX_PLACES:,} at most.")
    elif start and (start.panel, start.subbands) != (panel, config.subbands):
        raise OptionError(
            f"{start.name} is for the panel {start.panel} and {start.subbands} subbands, not "
            f"{panel} and {config.subbands}. Train without --from."
        )


def _check_folder(config: Config, folder: Path) -> None:
    stored = folder / CHECKPOINTS / "config.json"
    if (folder / MANIFEST).exists():
        raise FileError(f"{folder} already holds a model. Train into another folder.")
    if stored.exists():
        if Config.model_validate_json(stored.read_bytes()) != config:
            raise FileError(
                f"{folder} holds an unfinished run with other options. Repeat that run's command "
                "to resume it, or train into another folder."
            )
    elif folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise FileError(f"{folder} is not an empty folder. Train into another.")


def _links(config: Config, panel: Panel, read: Callable[..., Channels]) -> Links:
    source = config.data.source
    lists = (
        sets.stored("cities") if source in ("cities", MIXTURE) else sets.load_lists(Path(source))
    )
    if lists is not None:
        # Lists that cannot give this panel say so now, before the folder is made.
        lists[:1].channels(panel, centres(config.subbands))
        return lists
    if config.data.averaged_share:
        raise OptionError("averaged_share needs path or cluster lists, and not a file of channels.")
    return Recorded.read(
        read(source, panel=panel, subbands=config.subbands), panel, config.subbands
    )


def _drops(file: Path) -> Clusters:
    if not file.exists():
        sets.make("uma-train").save(file)
    return Clusters.load(file)


def _source(config: Config, samples: Samples, file: Path) -> Source:
    if config.data.source != MIXTURE:
        return OneGeometry(samples)
    if config.data.drops and not file.exists():
        drop_training_links(config.data.drops, config.seed).save(file)
    drops = Rays.load(file) if config.data.drops else None
    return Mixture(drops, sets.stored("cities"), config.data, config.seed)
