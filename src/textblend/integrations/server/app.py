"""The server's routes, with their token check, errors, metrics and OpenAPI description."""

import asyncio
import base64
import hashlib
import hmac
import json
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib.resources import files
from typing import Annotated, Any, TypeVar

from fastapi import Depends, FastAPI, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import HTMLResponse, PlainTextResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from fastapi_offline import FastAPIOffline
from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
)
from pydantic import BaseModel
from starlette.exceptions import HTTPException as StarletteException
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

import textblend
from textblend.data.writers.columns import ERROR_FIELD, UNREADABLE, PredictionFields, explained
from textblend.errors import ConfigError, DataError
from textblend.integrations.server import protocol
from textblend.integrations.server.protocol import CLIENT_LEFT, read_body
from textblend.integrations.server.settings import ServerSettings
from textblend.runtime.table_model import TableModel
from textblend.tasks import TASKS

_ERRORS = {
    400: "The body is not JSON in UTF-8",
    408: "The body took too long to arrive",
    413: "The body is too large, or has too many texts",
    415: "The body is not sent as plain application/json",
    422: "The JSON has the wrong shape",
    503: "Too many requests are open",
}
# The C core predicts this many characters plus outputs in about the time that it takes to hand work
# to a thread. So a smaller request is answered on the event loop itself.
_INLINE_WORK = 10_000
_PREDICTING_THREADS = 2
_JSON_HEADER = (b"content-type", b"application/json")
_PAGE_LABELS = 5  # how many the page shows, unless the model predicts more
_LATENCY_BUCKETS = (0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 60)

Result = TypeVar("Result")
_Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


def create_app(fields: PredictionFields, settings: ServerSettings) -> FastAPI:
    app = FastAPIOffline(
        title="textblend",
        version=textblend.__version__,
        redoc_url=None,
        redirect_slashes=False,
        exception_handlers={StarletteException: _http_error, Exception: _server_error},
        generate_unique_id_function=lambda route: route.name,
    )
    metrics = Metrics()
    # Each middleware wraps those that were added before it.
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=settings.max_body)
    app.add_middleware(_TooLargeAsJson, max_body=settings.max_body)
    app.add_middleware(_RecordMetrics, metrics=metrics)
    service = Service(fields, settings, metrics)
    guards = [] if settings.token is None else [_token_check(settings.token)]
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

    return app


def _token_check(token: str) -> Any:
    """A dependency that checks the token. It runs before the route reads any of the body."""

    async def check(given: _Bearer) -> None:
        if given is None:
            detail = "Send the server's token in the header Authorization: Bearer TOKEN."
            raise HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})
        if not hmac.compare_digest(given.credentials.encode(), token.encode()):
            detail = "The token is wrong. Send the one that the server was started with."
            raise HTTPException(401, detail, {"WWW-Authenticate": 'Bearer error="invalid_token"'})

    return Depends(check)


async def _http_error(request: Request, error: Any) -> Response:
    if error.status_code == 413 and not isinstance(error, HTTPException):
        raise error  # it comes from the middleware that limits the size, which answers it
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


class Metrics:
    """Prometheus metrics. No label's value comes from a request, so there are few series."""

    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter(
            "textblend_requests", "Requests answered.", ["route", "status"], registry=registry
        )
        self.seconds = Histogram(
            "textblend_request_seconds",
            "From a request's headers to its response.",
            ["route"],
            buckets=_LATENCY_BUCKETS,
            registry=registry,
        )
        self.texts = Counter("textblend_texts", "Texts answered.", ["route"], registry=registry)
        self.abstained = Counter(
            "textblend_abstained_texts", "Texts that /predict gave no label.", registry=registry
        )
        self.open = Gauge(
            "textblend_open_requests", "Open requests to /predict and /explain.", registry=registry
        )


class Service:
    """The routes that run the model. Slow work goes to threads, to keep the event loop free."""

    def __init__(
        self, fields: PredictionFields, settings: ServerSettings, metrics: Metrics
    ) -> None:
        self._fields, self._settings, self._metrics = fields, settings, metrics
        self._model = model = fields.model
        self._n_labels = len(model.labels)
        self._is_native = isinstance(model, TableModel) and model.info()["kernel"] != "numpy"
        self.predict_schema = protocol.with_batch_limit(protocol.PredictRequest, settings.max_batch)
        self.explain_schema = protocol.with_batch_limit(protocol.ExplainRequest, settings.max_batch)
        self._try_schema = protocol.with_batch_limit(protocol.PredictRequest, 1)
        self._predicting = asyncio.Semaphore(_PREDICTING_THREADS)
        self._explaining = asyncio.Semaphore(1)  # explaining holds the GIL, so one is enough
        self._n_open = 0
        metrics.open.set_function(lambda: self._n_open)

    async def predict(self, request: Request) -> Response:
        """One prediction for each text, in order."""
        with self._open_request():
            texts = (await read_body(request, self.predict_schema, self._settings)).texts
            work = sum(map(len, texts)) + len(texts) * self._n_labels
            if self._is_native and work <= _INLINE_WORK:
                return self._predictions(texts)
            return await _in_thread(request, self._predicting, partial(self._predictions, texts))

    async def explain(self, request: Request) -> Response:
        """The phrases of each text that speak for and against a label."""
        with self._open_request():
            body = await read_body(request, self.explain_schema, self._settings)
            if sum(map(len, body.texts)) > (limit := self._settings.max_explained):
                raise HTTPException(
                    413, f"The texts to explain may have at most {limit:,} characters in all."
                )
            # Each text queues separately, so a long request does not keep short ones waiting.
            rows = [
                await _in_thread(request, self._explaining, partial(self._explained, text, body))
                for text in body.texts or [""]  # with no texts, the label must still be checked
            ][: len(body.texts)]
            self._metrics.texts.labels("/explain").inc(len(rows))
            content = f'{{"explanations": [{", ".join(rows)}]}}'
            return Response(content, media_type="application/json")

    async def try_text(self, request: Request) -> Response:
        """What the page shows: which model this is, and its most probable labels for a text."""
        with self._open_request():
            texts = (await read_body(request, self._try_schema, self._settings)).texts
            return await _in_thread(request, self._predicting, partial(self._page_content, texts))

    @contextmanager
    def _open_request(self) -> Iterator[None]:
        """Count a request as open, or refuse it if too many are."""
        if self._n_open >= self._settings.max_open:
            detail = f"The server has {self._n_open:,} requests open. Try again shortly."
            raise HTTPException(503, detail, {"Retry-After": "1"})
        self._n_open += 1
        try:
            yield
        finally:
            self._n_open -= 1

    def _predictions(self, texts: list[str]) -> Response:
        names, columns = self._fields.names, self._fields.predict(texts)
        self._metrics.texts.labels("/predict").inc(len(texts))
        if TASKS[self._model.task].has_labels:
            self._metrics.abstained.inc(len(texts) - self._fields.count_accepted(columns))
        rows = [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]
        blank = dict.fromkeys(names) | {ERROR_FIELD: UNREADABLE}
        rows = [row if text.strip() else blank for text, row in zip(texts, rows, strict=True)]
        return json_response({"predictions": rows})

    def _page_content(self, texts: list[str]) -> Response:
        model, task = self._model, TASKS[self._model.task]
        shown: dict[str, Any] = {
            "model": {
                "name": self._settings.model_name,
                "architecture": model.architecture,
                "gives": task.describe(self._n_labels),
                "is_multi_label": task.is_multi_label,
            }
        }
        if texts and not task.has_labels:
            [row] = zip(*self._fields.predict(texts), strict=True)
            shown["answer"] = dict(zip(self._fields.names, row, strict=True))
        elif texts:
            outputs = model.outputs(texts)
            [decided], [ranked] = model.decide(outputs), model.rank(outputs, any_label=True)
            given = set(decided if task.is_multi_label else [decided])
            labels = [
                {"label": str(label), "probability": probability, "given": label in given}
                for place, (label, probability) in enumerate(ranked)
                if place < _PAGE_LABELS or label in given
            ]
            shown["answer"] = {"labels": labels}
        return json_response(shown)

    def _explained(self, text: str, body: protocol.ExplainRequest) -> str:
        """One text's explanation, as JSON."""
        try:
            return json.dumps(explained(self._model, text, body.label, body.top))
        except ConfigError as error:
            raise HTTPException(404, str(error)) from None
        except DataError as error:
            raise HTTPException(413, str(error)) from None


async def _in_thread(
    request: Request, slots: asyncio.Semaphore, work: Callable[[], Result]
) -> Result:
    """Run `work` in a thread once a slot is free, unless the client has left by then."""
    async with slots:
        if await request.is_disconnected():
            raise HTTPException(CLIENT_LEFT, "The client left.")
        return await run_in_threadpool(work)


def json_response(content: object, status: int = 200, headers: Any = None) -> Response:
    """JSON in ASCII, whose escapes can hold a lone surrogate where UTF-8 cannot."""
    return Response(json.dumps(content), status, headers, "application/json")


class _TooLargeAsJson:
    """Middleware that replaces the plain-text 413 of Starlette's size limit with our JSON error."""

    def __init__(self, app: ASGIApp, max_body: int) -> None:
        self._app = app
        self._detail = (
            f"The body may have at most {max_body:,} bytes. "
            "Send less at once, or serve with a larger --max-body."
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_replaced = False

        async def send_or_replace(message: Message) -> None:
            nonlocal is_replaced
            if message.get("status") == 413 and _JSON_HEADER not in message["headers"]:
                is_replaced = True
                await json_response({"detail": self._detail}, 413)(scope, receive, send)
            elif not is_replaced:
                await send(message)

        await self._app(scope, receive, send_or_replace)


class _RecordMetrics:
    """Middleware that counts and times every request."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app, self._metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        start, status = time.perf_counter(), 500

        async def send_and_note_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._app(scope, receive, send_and_note_status)
        finally:
            found = scope.get("route")  # a static file has a Mount, or none in some releases
            route = found.path if isinstance(found, Route) else "other"
            self._metrics.requests.labels(route, status).inc()
            self._metrics.seconds.labels(route).observe(time.perf_counter() - start)
