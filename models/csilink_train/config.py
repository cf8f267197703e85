"""What a training run is told. The config is stored with the model that it made."""

import tomllib
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
)

from csilink.codecs.manifest import Name
from csilink.errors import FileError, OptionError, explain
from csilink.poses.systems import SystemName
from csilink.registry import RETIRED_MODELS

SHIPPED = Path(__file__).with_name("configs")
MIXTURE = "mixture"
NAMED_SOURCES = ("cities", "uma-train", MIXTURE)
Network = Literal["transnet", "mlp"]
Loss = Literal["sgcs", "mse"]
Share = Annotated[float, Field(ge=0, le=1)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Schedule(Section):
    """A round is `passes` over freshly drawn channels, then a validation and a checkpoint.

    The learning rate falls to zero over `rounds`. With `patience` it first stays at its peak, until
    validation has levelled off for so many rounds.
    """

    rounds: PositiveInt
    patience: NonNegativeInt = 0
    passes: PositiveInt = 1
    batch: PositiveInt
    learning_rate: PositiveFloat
    muon: bool = False


class DataSection(Section):
    """`source` is `cities`, `uma-train`, `mixture`, or a file of channels or of lists.

    `sites` keeps only so many of the training sites. `subband_khz` is for lists, and by default
    their own, or else 720. `scene` is for a ray list that does not state its own. The mixture is
    the cities and so many `drops`, on every geometry but those that are left out.
    """

    source: str = "cities"
    subband_khz: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    scene: str | None = None
    sites: PositiveInt | None = None
    augment: bool = True
    links_per_round: PositiveInt = 16384
    validation_links: PositiveInt = 2048
    noisy_share: Share = 0.0
    averaged_share: Share = 0.0
    drops: NonNegativeInt = 0
    left_out_panels: list[str] = []
    left_out_subbands: list[int] = []


class PaperRecipe(Section):
    """`hidden` is the width of TransNet's feed-forward layers, or of the MLP."""

    kind: Literal["paper"]
    system: SystemName = "universalnet+"
    network: Network = "transnet"
    loss: Loss = "sgcs"
    values: PositiveInt = 6
    value_bits: Annotated[int, Field(ge=1, le=16)] = 6
    hidden: PositiveInt = 2048
    # The paper's 1,600 of 2,200 epochs.
    unquantised_share: Share = 0.727
    schedule: Schedule


class StreamSection(Section):
    """A run is so many `ues` for so many `steps`, and is split in `groups` to learn from."""

    state: Annotated[int, Field(ge=16, multiple_of=16)] = 32
    hidden: Annotated[int, Field(ge=2)] = 48
    ues: PositiveInt = 16
    steps: Annotated[int, Field(ge=2)] = 24
    groups: PositiveInt = 6
    schedule: Schedule


class UniversalRecipe(Section):
    """`state` counts the context model's units, and `hidden` those of its generator.

    `width` and `layers` are the post-filter's. A schedule's `batch` counts groups, which have one
    geometry and rank, and `links` links at rank 1 on 32 ports.
    """

    kind: Literal["universal"]
    state: Annotated[int, Field(ge=16, multiple_of=16)] = 64
    hidden: Annotated[int, Field(ge=2)] = 128
    width: PositiveInt = 192
    layers: PositiveInt = 3
    links: PositiveInt = 96
    basis: Schedule
    coder: Schedule
    streams: StreamSection | None = None


class StreamsRecipe(StreamSection):
    """Goes on with the streams of a universal model, and leaves its single reports as they are."""

    kind: Literal["streams"]


class Config(Section):
    """`start_from` is a model to go on from. `minutes` cuts the schedules short to fit."""

    name: Name
    panel: str = "8x4"
    subbands: Annotated[int, Field(ge=1, le=64)] = 13
    seed: Annotated[int, Field(ge=0)] = 0
    start_from: str | None = None
    minutes: PositiveFloat | None = None
    data: DataSection = DataSection()
    recipe: PaperRecipe | UniversalRecipe | StreamsRecipe = Field(discriminator="kind")

    @classmethod
    def load(cls, name: str) -> Self:
        """The config of a shipped model by its name, or a TOML file."""
        shipped = {file.stem: file for file in SHIPPED.glob("*.toml")}
        try:
            text = shipped.get(name, Path(name)).read_text("utf-8-sig")
            match fields := tomllib.loads(text):
                case {"recipe": {"kind": "aligned"}}:
                    raise no_longer_trained(name)
            return cls.model_validate(fields)
        except FileNotFoundError:
            if name in RETIRED_MODELS:
                raise no_longer_trained(name) from None
            names = ", ".join(sorted(shipped))
            raise FileError(f"{name} is neither a file nor a shipped config ({names}).") from None
        except ValidationError as error:
            raise FileError(f"{name} is not a training config: {explain(error)}.") from None
        except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
            raise FileError(f"{name} is not TOML: {error}.") from None


def no_longer_trained(name: str) -> OptionError:
    return OptionError(
        f"{name} is of the kind aligned, whose models still encode and decode, but can no longer "
        "be trained. Tune the default model instead: --from universal --data FILE."
    )
