"""Prometheus metrics. No label's value comes from a request, so the series are few."""

import time

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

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

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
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
