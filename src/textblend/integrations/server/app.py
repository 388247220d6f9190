"""The routes, who may use them, and their description in OpenAPI."""

import base64
import hashlib
import hmac
import re
from importlib.resources import files
from typing import Annotated, Any

from fastapi import Depends, FastAPI, HTTPException, Request, Response
from fastapi.responses import HTMLResponse, PlainTextResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from fastapi_offline import FastAPIOffline
from prometheus_client import generate_latest
from pydantic import BaseModel
from starlette.exceptions import HTTPException as Refusal

import textblend
from textblend.data.writers.answers import Answers
from textblend.integrations.server import shapes
from textblend.integrations.server.metrics import Measuring, Metrics
from textblend.integrations.server.service import Service, json_response
from textblend.integrations.server.settings import ServerSettings
from textblend.runtime.table_model import TableModel

_REFUSALS = {
    400: "The body is not JSON in UTF-8",
    408: "The body took too long to arrive",
    413: "The body is too large, or has too many texts",
    415: "The body is not sent as plain application/json",
    422: "The JSON has the wrong shape",
    503: "Too many requests are open",
}
_Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


def create_app(answers: Answers, settings: ServerSettings) -> FastAPI:
    app = FastAPIOffline(
        title="textblend",
        version=textblend.__version__,
        redoc_url=None,
        redirect_slashes=False,
        exception_handlers={Refusal: _refuse, Exception: _fail},
        generate_unique_id_function=lambda route: route.name,
    )
    metrics = Metrics()
    app.add_middleware(Measuring, metrics=metrics)
    service = Service(answers, settings, metrics)
    guards = [] if settings.token is None else [_guard(settings.token)]
    locked = {401: "The token is missing or wrong"} if guards else {}

    app.post(
        "/predict",
        dependencies=guards,
        response_model=shapes.predictions(answers),
        responses=_errors(_REFUSALS | locked),
        openapi_extra=_body(service.predict_shape),
    )(service.predict)
    app.post(
        "/explain",
        dependencies=guards,
        response_model=shapes.explanations(answers.model),
        responses=_errors(_REFUSALS | locked | {404: "The model has no such label"}),
        openapi_extra=_body(service.explain_shape),
        include_in_schema=isinstance(answers.model, TableModel),
    )(service.explain)
    app.post("/try", dependencies=guards, include_in_schema=False)(service.trial)

    @app.head("/health", include_in_schema=False)  # as uptime monitors and wget --spider ask
    @app.get("/health")
    async def health() -> shapes.Health:
        """Answers whenever the model is loaded, however busy it is."""
        return shapes.Health()

    @app.get(
        "/metrics",
        name="metrics",
        dependencies=guards,
        response_class=Response,
        responses={200: {"content": {"text/plain": {}}}, **_errors(locked)},
    )
    async def exposition() -> Response:
        """In the text format of Prometheus."""
        return PlainTextResponse(
            generate_latest(metrics.registry), media_type="text/plain; version=0.0.4"
        )

    html = files("textblend.integrations.server").joinpath("page.html").read_text(encoding="utf-8")
    policy = {"Content-Security-Policy": _policy(html)}

    @app.get("/", include_in_schema=False)
    async def page() -> Response:
        return HTMLResponse(html, headers=policy)

    return app


def _guard(token: str) -> Any:
    """The routes read their own bodies, so this runs before any of one is taken in."""

    async def check(given: _Bearer) -> None:
        if given is None:
            detail = "Send the server's token in the header Authorization: Bearer TOKEN."
            raise HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})
        if not hmac.compare_digest(given.credentials.encode(), token.encode()):
            detail = "The token is wrong. Send the one that the server was started with."
            raise HTTPException(401, detail, {"WWW-Authenticate": 'Bearer error="invalid_token"'})

    return Depends(check)


async def _refuse(request: Request, error: Any) -> Response:
    detail, headers = error.detail, error.headers
    if error.status_code == 404 and "route" not in request.scope:
        detail = "There is no such path. POST to /predict, or see /docs."
    elif error.status_code == 405 and headers:
        detail = f"This path takes only {headers['Allow']}."
    return json_response({"detail": detail}, error.status_code, headers)


async def _fail(request: Request, error: Exception) -> Response:
    detail = "The server failed. Its log says why."
    return json_response({"detail": detail}, 500, {"Connection": "close"})


def _body(shape: type[BaseModel]) -> dict[str, Any]:
    content = {"application/json": {"schema": shape.model_json_schema()}}
    return {"requestBody": {"required": True, "content": content}}


def _errors(reasons: dict[int, str]) -> dict[int | str, dict[str, Any]]:
    return {
        status: {"description": reasons[status], "model": shapes.Error}
        for status in sorted(reasons)
    }


def _policy(html: str) -> str:
    """Lets the page use its own script and style, and reach this server only."""
    rules = ["default-src 'none'", "connect-src 'self'", "img-src data:", "frame-ancestors 'none'"]
    for tag, source in re.findall(r"<(script|style)>(.*?)</\1>", html, re.DOTALL):
        digest = base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()
        rules.append(f"{tag}-src 'sha256-{digest}'")
    return "; ".join(rules)
