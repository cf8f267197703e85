"""What both services are, whichever door a caller takes: models, quotas, threads and a warm-up."""

import asyncio
import gc
import logging
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any, NamedTuple, TypeVar

from pydantic import BaseModel

from csilink import Channels, Encoder
from csilink.channel.observation import fit
from csilink.codecs.base import Codec, Model
from csilink.errors import OptionError, PairingError, quote
from csilink.options import Layout
from csilink.panel import Panel
from csilink.registry import Catalog, load_codec
from csilink_web.bodies import Reply, parsed_bytes, without_bom
from csilink_web.calls import Call, StreamEnd
from csilink_web.cost import Cost, WarmCodec, json_s
from csilink_web.frame_end import FrameEnd, Opening
from csilink_web.lifetime import follow_parent, give_up
from csilink_web.problems import unavailable
from csilink_web.queries import Query
from csilink_web.quotas import Claim, Quotas, release_memory
from csilink_web.schemas import ModelInfo, ModelList
from csilink_web.settings import ServiceSettings, held_calibrations
from csilink_web.warm import CodecCache
from csilink_web.work import Dispatcher, Job

Parsed = TypeVar("Parsed")
# A model for any panel compiles the same kernels on each. No caller is ever given this one.
_WARM_UP_PANEL = "8x4"


class Operation(NamedTuple):
    """A kind of request. All but `answer` only describes it, for the OpenAPI pages."""

    answer: Callable[[Call], Awaitable[Reply]]
    body: type[BaseModel]
    reply: type[BaseModel]
    query: type[BaseModel] | None = None
    takes_npy: bool = False
    gives_npy: bool = False


class Service(ABC):
    """A subclass adds its operations, and its ends of a stream and of the socket."""

    title: str
    is_ue = False
    # Functions of a codec that compile what only this service needs.
    warmings: tuple[Callable[[Codec], None], ...] = ()

    def __init__(self, settings: ServiceSettings | None = None) -> None:
        self.settings = settings or ServiceSettings()
        self.catalog, self.quotas = Catalog(self.settings.models), Quotas(self.settings)
        self.calibrations = held_calibrations(self.settings, self.is_ue)
        if self.is_ue and self.calibrations:
            self.settings = self.settings.model_copy(update={"panel": self.calibrations[0].panel})
        self.codecs = CodecCache(self.settings.models, self.calibrations)
        self._dispatcher = Dispatcher()
        # A body that runs, and its panel, once the default model is warm.
        self.example: tuple[dict[str, Any], Panel] | None = None
        self.warm = asyncio.Event()

    @abstractmethod
    def operations(self) -> dict[str, Operation]:
        """By their names."""

    @abstractmethod
    async def open_stream(self, query: bytes) -> StreamEnd: ...

    @abstractmethod
    def frame_end(self, opening: Opening) -> FrameEnd: ...

    @abstractmethod
    def example_body(self, codec: Codec) -> dict[str, Any]:
        """JSON that its operations take."""

    async def check_ready(self) -> None:
        if not self.warm.is_set():
            raise unavailable("The models are still warming up.")

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        follow_parent()
        warming = asyncio.create_task(self._warm_up())
        yield
        warming.cancel()
        await self._dispatcher.drain()

    @property
    def required(self) -> list[Model]:
        """The models that being ready vouches for."""
        return self.catalog.chosen or [self.catalog.default]

    def panel_for(self, model: Model, asked: str | None = None) -> Panel | None:
        """The request's, or else the model's only one, or else the service's."""
        panel = asked or model.panel or self.settings.panel
        model.check_geometry(found := Panel.of(panel) if panel else None, None)
        return found

    def bind(self, asked: Query, channels: Channels) -> Awaitable[WarmCodec]:
        """The codec for these channels."""
        key = asked.picks_codec, channels.shape[1:]
        return self.codecs.get(key, self._fitting, asked, channels)

    def encoder_for(self, warm: WarmCodec, calibration: str | None) -> Encoder:
        """With the calibration of that ID, or "none"; by default with the service's first."""
        if calibration is None:
            return warm.encoder
        held: dict[str, Any] = {one.id: one for one in self.calibrations}
        if not (self.is_ue and held):
            held["none"] = None
        if calibration not in held:
            known = " or ".join(held)
            raise PairingError(f"calibration is {known} here, and not {quote(calibration)}.")
        return Encoder(warm.codec, calibration=held[calibration])

    def check_effort(self, effort: int) -> None:
        if effort > self.settings.max_effort:
            raise OptionError(f"effort is at most {self.settings.max_effort} on this service.")

    async def read_json(
        self, claim: Claim, text: bytes, parse: Callable[[bytes], Parsed]
    ) -> Parsed:
        seconds = json_s(len(text))
        claim.memory(await self._dispatcher.run(seconds, parsed_bytes, text, self.settings))
        return await self._dispatcher.run(seconds, parse, without_bom(text))

    def start(self, claim: Claim, reports: int, each: Cost, whole: bool = False) -> Job:
        return Job(self._dispatcher, claim, reports, each, whole)

    def models(self) -> ModelList:
        """The models served. Codebooks for other panels and subband counts are served unlisted."""
        listed = [ModelInfo.of(model) for model in self.catalog.listed()]
        return ModelList(
            default=self.catalog.default.name, panel=self.settings.panel, models=listed
        )

    def model(self, model: str, panel: str | None = None, subbands: int | None = None) -> ModelInfo:
        """One model, by its name or its pairing ID; or its codec for a panel and subband count."""
        found = self.catalog.by_name(model)
        if panel or subbands is not None:
            found.check_geometry(None, subbands)
            found = load_codec(found, self.panel_for(found, panel), subbands)
        return ModelInfo.of(found)

    def _fitting(self, asked: Query, channels: Channels) -> Codec:
        model = self.catalog.by_name(asked.model)
        told = channels.told(**asked.among(Layout))
        geometry = fit(told, self.panel_for(model, asked.panel), model.subbands)
        return model.codec_for(geometry.panel, geometry.subbands)

    async def _warm_up(self) -> None:
        for model in self.required:
            panel = self.panel_for(model)
            try:
                warm = await self.codecs.get(object(), load_codec, model, panel or _WARM_UP_PANEL)
                if model is self.required[0]:
                    for warming in self.warmings:
                        await self.codecs.warm(warming, warm.codec)
                    self.example = self.example_body(warm.codec), warm.codec.panel
            except Exception as error:
                if panel is None and isinstance(error, OptionError):
                    continue  # The model is free to refuse a panel that nobody asked for.
                logging.getLogger("uvicorn.error").exception("The warm-up failed.")
                return give_up(f"{model.name} failed to warm up: {error!r}")
        release_memory()
        # Numba leaves a great many objects, and each full collection of them would stall requests.
        gc.freeze()
        self.warm.set()
