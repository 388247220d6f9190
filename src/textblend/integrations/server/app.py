"""The server's routes, with their token check, errors and OpenAPI description."""

import base64
import hashlib
import hmac
import re
import time
from collections.abc import Awaitable, Callable, Mapping
from importlib.resources import files
from typing import Annotated, Any

from fastapi import Depends, FastAPI, HTTPException, Request, Response
from fastapi.responses import HTMLResponse, PlainTextResponse
from fastapi.routing import APIRoute
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from fastapi_offline import FastAPIOffline
from prometheus_client import generate_latest
from pydantic import BaseModel
from starlette.exceptions import HTTPException as StarletteException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

import textblend
from textblend.data.writers.columns import PredictionFields
from textblend.integrations.server import protocol
from textblend.integrations.server.metrics import Metrics
from textblend.integrations.server.protocol import json_response
from textblend.integrations.server.service import Service
from textblend.integrations.server.settings import ServerSettings
from textblend.runtime.table_model import TableModel

_ERRORS = {
    400: "The body is not JSON in UTF-8",
    408: "The body took too long to arrive",
    413: "The body is too large, or has too many texts",
    415: "The body is not sent as plain application/json",
    422: "The JSON has the wrong shape",
    503: "Too many requests are open",
}
_BEARER = HTTPBearer(auto_error=False)

_Credentials = HTTPAuthorizationCredentials | None
_Handler = Callable[[Request], Awaitable[Response]]


def create_app(fields: PredictionFields, settings: ServerSettings) -> ASGIApp:
    app = FastAPIOffline(
        title="textblend",
        version=textblend.__version__,
        redoc_url=None,
        redirect_slashes=False,
        exception_handlers={StarletteException: _http_error, Exception: _server_error},
        generate_unique_id_function=lambda route: route.name,
    )
    metrics = Metrics()
    service = Service(fields, settings, metrics)
    guards = [] if settings.token is None else [_token_dependency(settings.token)]
    token_errors = {401: "The token is missing or wrong"} if guards else {}

    app.post(
        "/predict",
        dependencies=guards,
        response_model=protocol.predictions_schema(fields),
        responses=_openapi_errors(_ERRORS | token_errors),
        openapi_extra=_openapi_body(service.predict_schema),
    )(service.predict)
    app.post(
        "/explain",
        dependencies=guards,
        response_model=protocol.explanations_schema(fields.model),
        responses=_openapi_errors(_ERRORS | token_errors | {404: "The model has no such label"}),
        openapi_extra=_openapi_body(service.explain_schema),
        include_in_schema=isinstance(fields.model, TableModel),
    )(service.explain)
    app.post("/try", dependencies=guards, include_in_schema=False)(service.try_text)

    @app.head("/health", include_in_schema=False)  # as uptime monitors and wget --spider ask
    @app.get("/health")
    async def health() -> protocol.Health:
        """Answers whenever the model is loaded, however busy it is."""
        return protocol.Health()

    @app.get(
        "/metrics",
        name="metrics",
        dependencies=guards,
        response_class=Response,
        responses={200: {"content": {"text/plain": {}}}, **_openapi_errors(token_errors)},
    )
    async def exposition() -> Response:
        """In the text format of Prometheus."""
        return PlainTextResponse(
            generate_latest(metrics.registry), media_type="text/plain; version=0.0.4"
        )

    html = files("textblend.integrations.server").joinpath("page.html").read_text(encoding="utf-8")
    policy = {"Content-Security-Policy": _security_policy(html)}

    @app.get("/", include_in_schema=False)
    async def page() -> Response:
        return HTMLResponse(html, headers=policy)

    posts = {"/predict": service.predict, "/explain": service.explain, "/try": service.try_text}
    return _Entrance(app, posts, settings, metrics)


def _token_dependency(token: str) -> Any:
    """Guards a route, and marks it as guarded in the OpenAPI description."""

    async def check(given: Annotated[_Credentials, Depends(_BEARER)]) -> None:
        _check_token(given, token)

    return Depends(check)


def _check_token(given: _Credentials, token: str) -> None:
    if given is None:
        detail = "Send the server's token in the header Authorization: Bearer TOKEN."
        raise HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})
    if not hmac.compare_digest(given.credentials.encode(), token.encode()):
        detail = "The token is wrong. Send the one that the server was started with."
        raise HTTPException(401, detail, {"WWW-Authenticate": 'Bearer error="invalid_token"'})


async def _http_error(request: Request, error: Any) -> Response:
    detail, headers = error.detail, error.headers
    if error.status_code == 404 and "route" not in request.scope:
        detail = "There is no such path. POST to /predict, or see /docs."
    elif error.status_code == 405 and headers:
        detail = f"This path takes only {headers['Allow']}."
    return json_response({"detail": detail}, error.status_code, headers)


async def _server_error(request: Request, error: Exception) -> Response:
    detail = "The server failed. Its log says why."
    return json_response({"detail": detail}, 500, {"Connection": "close"})


def _openapi_body(schema: type[BaseModel]) -> dict[str, Any]:
    content = {"application/json": {"schema": schema.model_json_schema()}}
    return {"requestBody": {"required": True, "content": content}}


def _openapi_errors(reasons: dict[int, str]) -> dict[int | str, dict[str, Any]]:
    return {
        status: {"description": reasons[status], "model": protocol.Error}
        for status in sorted(reasons)
    }


def _security_policy(html: str) -> str:
    """A policy that lets the page use only its own script and style, and reach only this server."""
    rules = ["default-src 'none'", "connect-src 'self'", "img-src data:", "frame-ancestors 'none'"]
    for tag, source in re.findall(r"<(script|style)>(.*?)</\1>", html, re.DOTALL):
        digest = base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()
        rules.append(f"{tag}-src 'sha256-{digest}'")
    return "; ".join(rules)


class _Entrance:
    """Counts and times every request, and refuses one that declares too long a body.

    It calls the routes that run the model itself, since FastAPI's way to them through routing and
    dependencies takes several times as long as a prediction. FastAPI still describes them.
    """

    def __init__(
        self,
        app: FastAPI,
        posts: Mapping[str, _Handler],
        settings: ServerSettings,
        metrics: Metrics,
    ) -> None:
        self._app, self._posts, self._settings, self._metrics = app, posts, settings, metrics
        self._paths = {route.path for route in app.routes if isinstance(route, APIRoute)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start, status = time.perf_counter(), 500

        async def send_and_note_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            if response := await self._answer(Request(scope, receive), send):
                status = response.status_code
                await response(scope, receive, send)
            else:
                await self._app(scope, receive, send_and_note_status)
        finally:
            route = scope["path"] if scope["path"] in self._paths else "other"
            self._metrics.requests(route, status).inc()
            self._metrics.seconds(route).observe(time.perf_counter() - start)

    async def _answer(self, request: Request, send: Send) -> Response | None:
        """None leaves the request to FastAPI."""
        settings, scope = self._settings, request.scope
        try:
            # The parser lets through any number of leading zeros, which `int` would refuse.
            if float(request.headers.get("content-length", 0)) > settings.max_body:
                raise protocol.too_large(settings)
            if scope["method"] != "POST" or not (handler := self._posts.get(scope["path"])):
                return None
            if settings.token is not None:
                _check_token(await _BEARER(request), settings.token)
            return await handler(request)
        except HTTPException as error:
            return json_response({"detail": error.detail}, error.status_code, error.headers)
        except Exception as error:
            await (await _server_error(request, error))(scope, request.receive, send)
            raise  # for uvicorn to log
