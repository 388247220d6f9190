"""The routes, who may use them, and their description in OpenAPI."""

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
from starlette.exceptions import HTTPException as Refusal
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

import textblend
from textblend.data.writers.columns import Answers, explained
from textblend.errors import ConfigError, DataError
from textblend.integrations.server import protocol
from textblend.integrations.server.protocol import CLIENT_LEFT, read_body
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
        response_model=protocol.predictions(answers),
        responses=_errors(_REFUSALS | locked),
        openapi_extra=_body(service.predict_shape),
    )(service.predict)
    app.post(
        "/explain",
        dependencies=guards,
        response_model=protocol.explanations(answers.model),
        responses=_errors(_REFUSALS | locked | {404: "The model has no such label"}),
        openapi_extra=_body(service.explain_shape),
        include_in_schema=isinstance(answers.model, TableModel),
    )(service.explain)
    app.post("/try", dependencies=guards, include_in_schema=False)(service.trial)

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
        status: {"description": reasons[status], "model": protocol.Error}
        for status in sorted(reasons)
    }


def _policy(html: str) -> str:
    """Lets the page use its own script and style, and reach this server only."""
    rules = ["default-src 'none'", "connect-src 'self'", "img-src data:", "frame-ancestors 'none'"]
    for tag, source in re.findall(r"<(script|style)>(.*?)</\1>", html, re.DOTALL):
        digest = base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()
        rules.append(f"{tag}-src 'sha256-{digest}'")
    return "; ".join(rules)


# Characters and outputs that the C core gets through in about the time of a hand-over to a thread.
_QUICK_WORK = 10_000
_PREDICTING_THREADS = 2
_PAGE_LABELS = 5  # shown on the page, or more if the model gives more

Result = TypeVar("Result")


class Service:
    def __init__(self, answers: Answers, settings: ServerSettings, metrics: "Metrics") -> None:
        self._answers, self._settings, self._metrics = answers, settings, metrics
        self._model = model = answers.model
        self._n_labels = len(model.labels)
        self._is_native = isinstance(model, TableModel) and model.info()["kernel"] != "numpy"
        self.predict_shape = protocol.limited(protocol.PredictRequest, settings.max_batch)
        self.explain_shape = protocol.limited(protocol.ExplainRequest, settings.max_batch)
        self._trial_shape = protocol.limited(protocol.PredictRequest, 1)
        self._predicting = asyncio.Semaphore(_PREDICTING_THREADS)
        self._explaining = asyncio.Semaphore(1)  # it holds the GIL, so more would gain nothing
        self._n_open = 0
        metrics.open.set_function(lambda: self._n_open)

    async def predict(self, request: Request) -> Response:
        """One prediction for each text, in order."""
        with self._admitted():
            texts = (await read_body(request, self.predict_shape, self._settings)).texts
            work = sum(map(len, texts)) + len(texts) * self._n_labels
            if self._is_native and work <= _QUICK_WORK:
                return self._predictions(texts)
            return await _in_thread(request, self._predicting, partial(self._predictions, texts))

    async def explain(self, request: Request) -> Response:
        """The phrases of each text that speak for and against a label."""
        with self._admitted():
            asked = await read_body(request, self.explain_shape, self._settings)
            if sum(map(len, asked.texts)) > (most := self._settings.max_explained):
                raise HTTPException(
                    413, f"The texts to explain may have at most {most:,} characters in all."
                )
            # A turn for each text, so that a long request does not keep the short ones waiting.
            rows = [
                await _in_thread(request, self._explaining, partial(self._explained, text, asked))
                for text in asked.texts or [""]  # with none, a wrong label is still refused
            ][: len(asked.texts)]
            self._metrics.texts.labels("/explain").inc(len(rows))
            body = f'{{"explanations": [{", ".join(rows)}]}}'
            return Response(body, media_type="application/json")

    async def trial(self, request: Request) -> Response:
        """What the page shows: which model this is, and its most probable labels for a text."""
        with self._admitted():
            texts = (await read_body(request, self._trial_shape, self._settings)).texts
            return await _in_thread(request, self._predicting, partial(self._trial, texts))

    @contextmanager
    def _admitted(self) -> Iterator[None]:
        if self._n_open >= self._settings.max_open:
            detail = f"The server has {self._n_open:,} requests open. Try again shortly."
            raise HTTPException(503, detail, {"Retry-After": "1"})
        self._n_open += 1
        try:
            yield
        finally:
            self._n_open -= 1

    def _predictions(self, texts: list[str]) -> Response:
        fields, columns = self._answers.fields, self._answers.columns(texts)
        self._metrics.texts.labels("/predict").inc(len(texts))
        if self._model.task != "score":
            self._metrics.abstained.inc(len(texts) - self._answers.count_passed(columns))
        rows = [dict(zip(fields, row, strict=True)) for row in zip(*columns, strict=True)]
        blank = dict.fromkeys(fields) | {"error": "unreadable row"}
        rows = [row if text.strip() else blank for text, row in zip(texts, rows, strict=True)]
        return json_response({"predictions": rows})

    def _trial(self, texts: list[str]) -> Response:
        model = self._model
        shown: dict[str, Any] = {
            "model": {
                "name": self._settings.model_name,
                "architecture": model.architecture,
                "task": model.task,
                "n_labels": self._n_labels,
            }
        }
        if texts and model.task == "score":
            [row] = zip(*self._answers.columns(texts), strict=True)
            shown["answer"] = dict(zip(self._answers.fields, row, strict=True))
        elif texts:
            outputs = model.outputs(texts)
            [decided], [ranked] = model.decide(outputs), model.rank(outputs, any_label=True)
            given = set(decided if model.task == "multi" else [decided])
            labels = [
                {"label": str(label), "probability": probability, "given": label in given}
                for place, (label, probability) in enumerate(ranked)
                if place < _PAGE_LABELS or label in given
            ]
            shown["answer"] = {"labels": labels}
        return json_response(shown)

    def _explained(self, text: str, asked: protocol.ExplainRequest) -> str:
        """One text's explanation, as JSON."""
        try:
            return json.dumps(explained(self._model, text, asked.label, asked.top))
        except ConfigError as error:
            raise HTTPException(404, str(error)) from None
        except DataError as error:
            raise HTTPException(413, str(error)) from None


async def _in_thread(
    request: Request, turns: asyncio.Semaphore, work: Callable[[], Result]
) -> Result:
    async with turns:
        if await request.is_disconnected():
            raise HTTPException(CLIENT_LEFT, "The client left.")
        return await run_in_threadpool(work)


def json_response(content: object, status: int = 200, headers: Any = None) -> Response:
    """In ASCII, which can spell half of a surrogate pair where UTF-8 cannot."""
    return Response(json.dumps(content), status, headers, "application/json")


_BUCKETS = (0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 60)


class Metrics:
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
            buckets=_BUCKETS,
            registry=registry,
        )
        self.texts = Counter("textblend_texts", "Texts answered.", ["route"], registry=registry)
        self.abstained = Counter(
            "textblend_abstained_texts", "Texts that /predict gave no label.", registry=registry
        )
        self.open = Gauge(
            "textblend_open_requests", "Open requests to /predict and /explain.", registry=registry
        )


class Measuring:
    """Middleware that counts and times every request."""

    def __init__(self, app: ASGIApp, metrics: "Metrics") -> None:
        self._app, self._metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        start, status = time.perf_counter(), 500

        async def noting_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._app(scope, receive, noting_status)
        finally:
            found = scope.get("route")  # for static files, a mount in some releases and not others
            route = found.path if isinstance(found, Route) else "other"
            self._metrics.requests.labels(route, status).inc()
            self._metrics.seconds.labels(route).observe(time.perf_counter() - start)
