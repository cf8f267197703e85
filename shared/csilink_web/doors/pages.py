"""What FastAPI serves: models, health, readiness, metrics, and the OpenAPI pages."""

from http import HTTPStatus
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.openapi.utils import get_openapi
from fastapi.responses import PlainTextResponse
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.types import Scope

from csilink.errors import CsilinkError, OptionError, ServiceError, quote
from csilink.formats import npy
from csilink_web import problems
from csilink_web.bodies import JSON
from csilink_web.metrics import exposition
from csilink_web.problems import Problem
from csilink_web.schemas import Status
from csilink_web.service import Operation, Service

_BINARY = {npy.MEDIA_TYPE: {"schema": {"type": "string", "format": "binary"}}}
_PROBLEMS: dict[Any, dict[str, Any]] = {
    status: {
        "description": "RFC 9457 problem details; `detail` names the cause.",
        "content": {problems.MEDIA_TYPE: {"schema": Problem.model_json_schema()}},
    }
    for status in ("4XX", "5XX")
}
_HEADERS: dict[int, dict[str, str]] = {
    HTTPStatus.UNAUTHORIZED: {"WWW-Authenticate": "Bearer"},
    HTTPStatus.SERVICE_UNAVAILABLE: {"Retry-After": "1"},
}


def refusal(error: Exception) -> Response:
    headers = None
    if isinstance(error, HTTPException):
        headers, error = error.headers, ServiceError(error.status_code, error.detail)
    elif isinstance(error, RequestValidationError):
        fault = error.errors()[0]
        error = OptionError(f"The query is wrong: {quote(fault['loc'][-1])}: {fault['msg']}.")
    problem = Problem.of(error)
    headers = headers or _HEADERS.get(problem.status)
    return Response(problem.model_dump_json(), problem.status, headers, problems.MEDIA_TYPE)


def pages(service: Service) -> FastAPI:
    # FastAPI's own pages take their scripts from a CDN, and a token is typed into them.
    app = FastAPIOffline(
        redoc_url=None,
        title=service.title,
        version=version("csilink"),
        lifespan=lambda _: service.running(),
        responses=_PROBLEMS,
    )
    app.get("/v1/models")(service.models)
    app.get("/v1/models/{model}")(service.model)

    @app.get("/health")
    async def health() -> Status:
        """The process answers."""
        return Status(status="ok")

    @app.get("/ready")
    async def ready() -> Status:
        """The default model is warm and, on a UE that was given a BS, that BS holds it."""
        await service.check_ready()
        return Status(status="ready")

    @app.get("/metrics", response_class=PlainTextResponse)
    def metrics() -> Response:
        """Prometheus metrics, summed over all workers."""
        return Response(exposition(), media_type=CONTENT_TYPE_LATEST)

    async def no_route(scope: Scope, *_: object) -> None:
        name = scope["path"].rpartition("/v1/")[2]
        if name in service.operations() and scope.get("method") != "POST":
            raise HTTPException(HTTPStatus.METHOD_NOT_ALLOWED, headers={"Allow": "POST"})
        detail = f"This is a {service.title}, which has no {quote(scope['path'])}. See its /docs."
        raise HTTPException(HTTPStatus.NOT_FOUND, detail)

    async def refuse(_: Request, error: Exception) -> Response:
        return refusal(error)

    for kind in (CsilinkError, HTTPException, RequestValidationError, Exception):
        app.add_exception_handler(kind, refuse)
    app.router.default = no_route
    app.openapi = lambda: _openapi(app, service)  # type: ignore[method-assign]
    return app


def _openapi(app: FastAPI, service: Service) -> dict[str, Any]:
    schema = get_openapi(title=app.title, version=app.version, routes=app.routes)
    components = schema["components"]
    schema["paths"] = {
        f"/v1/{name}": {"post": _describe(name, operation, service, components["schemas"])}
        for name, operation in service.operations().items()
    } | schema["paths"]
    if service.settings.token:
        components["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        for path, methods in schema["paths"].items():
            for described in methods.values() if path.startswith("/v1") else ():
                described["security"] = [{"token": []}]
    return schema


def _describe(
    name: str, operation: Operation, service: Service, definitions: dict[str, Any]
) -> dict[str, Any]:
    def schema(model: type[BaseModel]) -> dict[str, Any]:
        own = model.model_json_schema(ref_template="#/components/schemas/{model}")
        definitions.update(own.pop("$defs", {}))
        return own

    def content(model: type[BaseModel], binary: bool) -> dict[str, Any]:
        return {JSON: {"schema": schema(model)}} | (_BINARY if binary else {})

    body = content(operation.body, operation.takes_npy)
    reply = {"description": "The reply.", "content": content(operation.reply, operation.gives_npy)}
    options = schema(operation.query)["properties"] if operation.query else {}
    query = {
        option: {"name": option, "in": "query", "description": own.pop("description", "")}
        | {"schema": own}
        for option, own in options.items()
    }
    if service.example:
        body[JSON]["example"], panel = service.example
        query.get("panel", {})["example"] = str(panel)
    return {
        "operationId": name,
        "summary": name.capitalize(),
        "description": operation.answer.__doc__,
        "parameters": list(query.values()),
        "requestBody": {"required": True, "content": body},
        "responses": {"200": reply, **_PROBLEMS},
    }
