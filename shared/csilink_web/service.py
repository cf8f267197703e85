"""What both services are: an app with a gate, models, health, readiness and metrics."""

import gc
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from http import HTTPStatus
from importlib.metadata import version

from fastapi import FastAPI, HTTPException, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST

from csilink.codecs.base import Codec
from csilink.registry import Catalog
from csilink_web.gate import Gate
from csilink_web.metrics import exposition
from csilink_web.problems import answer_with_problems
from csilink_web.schemas import PROBLEMS, ModelInfo, ModelList, Status
from csilink_web.settings import Settings
from csilink_web.work import Dispatcher


class Service:
    """A subclass adds its routes, and says how to warm a codec up."""

    title: str

    def __init__(self, settings: Settings | None = None) -> None:
        self.settings = settings or Settings()
        self.catalog = Catalog(self.settings.models)
        self.dispatcher = Dispatcher()
        self._warm = threading.Event()

    def add_routes(self, app: FastAPI) -> None:
        raise NotImplementedError

    def warm_up(self, codec: Codec) -> None:
        raise NotImplementedError

    async def check_peer(self) -> None:
        """Raise `HTTPException` if another service keeps this one from being ready."""

    async def close(self) -> None:
        """Let go of connections."""

    @property
    def required(self) -> list[Codec]:
        """The codecs that `/ready` vouches for."""
        return self.catalog.chosen or [self.catalog.default]

    def app(self) -> Gate:
        app = FastAPI(
            title=self.title,
            version=version("csilink"),
            lifespan=self._lifespan,
            responses=PROBLEMS,
        )
        answer_with_problems(app)
        self.add_routes(app)
        app.get("/v1/models")(self.models)
        app.get("/v1/models/{model}")(self.model)
        app.get("/health")(self.health)
        app.get("/ready")(self.ready)
        app.get("/metrics", response_class=PlainTextResponse)(self.metrics)
        if self.settings.token:
            _declare_token(app)
        return Gate(app, self.settings)

    def models(self) -> ModelList:
        """The models served. Codebooks for other panels and subband counts are served unlisted."""
        listed = [ModelInfo.of(codec) for codec in self.catalog.listed()]
        return ModelList(default=self.catalog.default.name, models=listed)

    def model(self, model: str) -> ModelInfo:
        """One model, by its name or its pairing ID."""
        return ModelInfo.of(self.catalog.by_name(model))

    async def health(self) -> Status:
        """The process answers."""
        return Status(status="ok")

    async def ready(self) -> Status:
        """The default model is warm and, on a UE that was given a BS, that BS holds it."""
        if not self._warm.is_set():
            raise HTTPException(HTTPStatus.SERVICE_UNAVAILABLE, "The models are still warming up.")
        await self.check_peer()
        return Status(status="ready")

    def metrics(self) -> Response:
        """Prometheus metrics, summed over all workers."""
        return Response(exposition(), media_type=CONTENT_TYPE_LATEST)

    @asynccontextmanager
    async def _lifespan(self, app: FastAPI) -> AsyncIterator[None]:
        threading.Thread(target=self._warm_up_all, daemon=True).start()
        yield
        await self.close()

    def _warm_up_all(self) -> None:
        for codec in self.required:
            self.warm_up(codec)
        # Numba leaves a great many objects, and each full collection of them would stall requests.
        gc.freeze()
        self._warm.set()


def _declare_token(app: FastAPI) -> None:
    """Tell the OpenAPI pages of the token that the gate asks for."""
    schema = app.openapi()
    schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    for path, operations in schema["paths"].items():
        for operation in operations.values():
            operation["security"] = [{"token": []}] * path.startswith("/v1")
