"""What both services are: an app with a gate, models, health, readiness and metrics."""

import asyncio
import gc
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from http import HTTPStatus
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, HTTPException, Response
from fastapi.responses import PlainTextResponse
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.types import Scope

from csilink.codecs.base import Codec, Model
from csilink.errors import OptionError, quote
from csilink.panel import Panel
from csilink.registry import Catalog, load_codec
from csilink_web.gate import Call, Gate
from csilink_web.lifetime import follow_parent, give_up
from csilink_web.metrics import exposition
from csilink_web.problems import answer_with_problems
from csilink_web.schemas import PROBLEMS, ModelInfo, ModelList, Status
from csilink_web.settings import Settings
from csilink_web.streams import Session, Step
from csilink_web.warm import WarmCodecs
from csilink_web.work import Dispatcher, Job

# A model for any panel compiles the same kernels on each. No caller is ever given this one.
_WARM_UP_PANEL = "8x4"


class Service:
    """A subclass adds its routes, and their examples."""

    title: str

    def __init__(self, settings: Settings | None = None) -> None:
        self.settings = settings or Settings()
        self.catalog = Catalog(self.settings.models)
        self.dispatcher = Dispatcher()
        self.codecs = WarmCodecs()
        self._warm = False

    def add_routes(self, app: FastAPI) -> None:
        raise NotImplementedError

    def add_examples(self, paths: dict[str, Any], codec: Codec) -> None:
        """Put requests that run on the OpenAPI pages, once the default model is warm."""
        raise NotImplementedError

    async def open_stream(self, query: bytes) -> Session:
        raise NotImplementedError

    async def warm_more(self, codec: Codec) -> None:
        """Compile what only this service needs."""

    async def check_peer(self) -> None:
        """Raise `HTTPException` if another service keeps this one from being ready."""

    async def close(self) -> None:
        """Let go of connections."""

    @property
    def required(self) -> list[Model]:
        """The models that `/ready` vouches for."""
        return self.catalog.chosen or [self.catalog.default]

    def panel_for(self, model: Model, asked: str | None = None) -> Panel | None:
        """The request's, or else the model's only one, or else the service's."""
        panel = asked or model.panel or self.settings.panel
        model.check_geometry(found := Panel.of(panel) if panel else None, None)
        return found

    def check_effort(self, effort: int) -> None:
        if effort > self.settings.max_effort:
            raise OptionError(f"effort is at most {self.settings.max_effort} on this service.")

    def start(self, call: Call | Step, reports: int, each_s: float) -> Job:
        """The work on a request, unless it is over a limit."""
        job = Job(self.dispatcher, reports, each_s)
        call.claim.work(job.seconds)
        return job

    def app(self) -> Gate:
        # FastAPI's own pages take their scripts from a CDN, and a token is typed into them.
        app = FastAPIOffline(
            redoc_url=None,
            title=self.title,
            version=version("csilink"),
            lifespan=self._lifespan,
            responses=PROBLEMS,
        )
        answer_with_problems(app)
        app.router.default = self._no_route
        self.add_routes(app)
        app.get("/v1/models")(self.models)
        app.get("/v1/models/{model}")(self.model)
        app.get("/health")(self.health)
        app.get("/ready")(self.ready)
        app.get("/metrics", response_class=PlainTextResponse)(self.metrics)
        if self.settings.token:
            _declare_token(app)
        return Gate(app, self.settings, self.open_stream, self.dispatcher)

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

    async def health(self) -> Status:
        """The process answers."""
        return Status(status="ok")

    async def ready(self) -> Status:
        """The default model is warm and, on a UE that was given a BS, that BS holds it."""
        if not self._warm:
            raise HTTPException(HTTPStatus.SERVICE_UNAVAILABLE, "The models are still warming up.")
        await self.check_peer()
        return Status(status="ready")

    def metrics(self) -> Response:
        """Prometheus metrics, summed over all workers."""
        return Response(exposition(), media_type=CONTENT_TYPE_LATEST)

    async def _no_route(self, scope: Scope, *_: object) -> None:
        detail = f"This is a {self.title}, which has no {quote(scope['path'])}. See its /docs."
        raise HTTPException(HTTPStatus.NOT_FOUND, detail)

    @asynccontextmanager
    async def _lifespan(self, app: FastAPI) -> AsyncIterator[None]:
        follow_parent()
        warming = asyncio.create_task(self._warm_up(app))
        yield
        warming.cancel()
        await self.dispatcher.drain()
        await self.close()

    async def _warm_up(self, app: FastAPI) -> None:
        for model in self.required:
            panel = self.panel_for(model)
            try:
                costs = await self.codecs.get(object(), load_codec, model, panel or _WARM_UP_PANEL)
                if model is self.required[0]:
                    await self.warm_more(costs.codec)
                    self.add_examples(app.openapi()["paths"], costs.codec)
            except Exception as error:
                if panel is None and isinstance(error, OptionError):
                    continue  # The model is free to refuse a panel that nobody asked for.
                logging.getLogger("uvicorn.error").exception("The warm-up failed.")
                return give_up(f"{model.name} failed to warm up: {error!r}")
        # Numba leaves a great many objects, and each full collection of them would stall requests.
        gc.freeze()
        self._warm = True


def _declare_token(app: FastAPI) -> None:
    """Tell the OpenAPI pages of the token that the gate asks for."""
    schema = app.openapi()
    schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    for path, operations in schema["paths"].items():
        for operation in operations.values():
            if path.startswith("/v1"):
                operation["security"] = [{"token": []}]
