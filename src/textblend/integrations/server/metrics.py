"""What the server counts and times, for Prometheus."""

from functools import cache

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

_LATENCY_BUCKETS = (0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 60)


class Metrics:
    """No label's value comes from a request, so there are few series."""

    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        requests = Counter(
            "textblend_requests", "Requests answered.", ["route", "status"], registry=registry
        )
        seconds = Histogram(
            "textblend_request_seconds",
            "From a request's headers to its response.",
            ["route"],
            buckets=_LATENCY_BUCKETS,
            registry=registry,
        )
        texts = Counter("textblend_texts", "Texts answered.", ["route"], registry=registry)
        # Looking a series up by its labels takes longer than updating it.
        self.requests = cache(requests.labels)
        self.seconds = cache(seconds.labels)
        self.texts = cache(texts.labels)
        self.abstained = Counter(
            "textblend_abstained_texts", "Texts that /predict gave no label.", registry=registry
        )
        self.open = Gauge(
            "textblend_open_requests", "Open requests to /predict and /explain.", registry=registry
        )
