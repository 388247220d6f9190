"""The routes that run the model."""

import asyncio
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

from fastapi import HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool

from textblend.data.writers.columns import ERROR_FIELD, UNREADABLE, PredictionFields, explained
from textblend.errors import ConfigError, DataError
from textblend.integrations.server import protocol
from textblend.integrations.server.metrics import Metrics
from textblend.integrations.server.protocol import CLIENT_LEFT, json_response, read_body
from textblend.integrations.server.settings import ServerSettings
from textblend.runtime.table_model import TableModel
from textblend.tasks import TASKS

# The C core predicts this many characters plus outputs in about the time that it takes to hand work
# to a thread. So a smaller request is answered on the event loop itself.
_INLINE_WORK = 10_000
_PREDICTING_THREADS = 2
_PAGE_LABELS = 5  # how many the page shows, unless the model predicts more

Result = TypeVar("Result")


class Service:
    """Slow work goes to threads, to keep the event loop free."""

    def __init__(
        self, fields: PredictionFields, settings: ServerSettings, metrics: Metrics
    ) -> None:
        self._fields, self._settings, self._metrics = fields, settings, metrics
        self._model = model = fields.model
        self._n_labels = len(model.labels)
        self._names, self._has_labels = fields.names, TASKS[model.task].has_labels
        self._blank_row = dict.fromkeys(fields.names) | {ERROR_FIELD: UNREADABLE}
        is_ascii = all(str(label).isascii() for label in model.labels)
        self._respond = protocol.plain_json_response if is_ascii else json_response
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
            texts = await protocol.read_texts(request, self.predict_schema, self._settings)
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
            self._metrics.texts("/explain").inc(len(rows))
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
        columns = self._fields.predict(texts)
        self._metrics.texts("/predict").inc(len(texts))
        if self._has_labels and (n_abstained := len(texts) - self._fields.count_accepted(columns)):
            self._metrics.abstained.inc(n_abstained)
        rows = [
            dict(zip(self._names, row, strict=True)) if text.strip() else self._blank_row
            for text, *row in zip(texts, *columns, strict=True)
        ]
        return self._respond({"predictions": rows})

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
