"""Answering requests with a model, without holding up the event loop."""

import asyncio
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

from fastapi import HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool

from textblend.data.writers.answers import Answers
from textblend.data.writers.explanations import explained
from textblend.errors import ConfigError, DataError
from textblend.integrations.server import shapes
from textblend.integrations.server.bodies import CLIENT_LEFT, read_body
from textblend.integrations.server.metrics import Metrics
from textblend.integrations.server.settings import ServerSettings
from textblend.runtime.table_model import TableModel

# Characters and outputs that the C core gets through in about the time of a hand-over to a thread.
_QUICK_WORK = 10_000
_PREDICTING_THREADS = 2
_PAGE_LABELS = 5  # shown on the page, or more if the model gives more

Result = TypeVar("Result")


class Service:
    def __init__(self, answers: Answers, settings: ServerSettings, metrics: Metrics) -> None:
        self._answers, self._settings, self._metrics = answers, settings, metrics
        self._model = model = answers.model
        self._n_labels = len(model.labels)
        self._is_native = isinstance(model, TableModel) and model.info()["kernel"] != "numpy"
        self.predict_shape = shapes.limited(shapes.PredictRequest, settings.max_batch)
        self.explain_shape = shapes.limited(shapes.ExplainRequest, settings.max_batch)
        self._trial_shape = shapes.limited(shapes.PredictRequest, 1)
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

    def _explained(self, text: str, asked: shapes.ExplainRequest) -> str:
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
