"""The servers that `textblend serve` is compared with, started by benchmarks.server.

The arguments are the framework, `fastapi` or `asgi` for none, and an optional fastText model.
The servers have the same HTTP parser and event loop as ours, and no access log. They predict on
that loop, and have no limits and no metrics. Without a model, the route only validates the body
and returns a constant.
"""

import sys
from collections.abc import Callable

import msgspec
from fastapi import FastAPI
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from starlette.types import ASGIApp, Receive, Scope, Send

from benchmarks.peers.fasttext_peer import tokenise
from textblend.integrations.server.process import listen, make_server, url_of
from textblend.integrations.server.settings import ServerSettings

Predict = Callable[[list[str]], list[tuple[float, str]]]


class Texts(BaseModel):
    texts: list[str]


def _fasttext(path: str) -> Predict:
    import fasttext

    predict = fasttext.load_model(path).f.predict  # the binding: its wrapper is slower
    return lambda texts: [predict(f"{line}\n", 1, 0.0, "strict")[0] for line in tokenise(texts)]


def _predictions(predict: Predict, texts: list[str]) -> dict[str, object]:
    return {"predictions": [{"label": name, "confidence": value} for value, name in predict(texts)]}


def _fastapi_app(predict: Predict) -> ASGIApp:
    app = FastAPI()

    @app.post("/predict")
    async def answer(body: Texts) -> JSONResponse:
        return JSONResponse(_predictions(predict, body.texts))

    return app


def _asgi_app(predict: Predict) -> ASGIApp:
    """The least that uvicorn can run: it has no routes, and looks at no header."""
    decode = msgspec.json.Decoder(dict[str, list[str]]).decode

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        body, has_more = b"", True
        while has_more:
            message = await receive()
            if message["type"] != "http.request":
                return
            body, has_more = body + message["body"], message["more_body"]
        content = msgspec.json.encode(_predictions(predict, decode(body)["texts"]))
        headers = [
            (b"content-type", b"application/json"),
            (b"content-length", b"%d" % len(content)),
        ]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": content})

    return app


def main(framework: str, model: str | None = None) -> None:
    predict: Predict = _fasttext(model) if model else lambda texts: [(1, "")] * len(texts)
    app = {"fastapi": _fastapi_app, "asgi": _asgi_app}[framework](predict)
    server = make_server(app, ServerSettings())
    server.config.http = "httptools"  # as uvicorn has it, without our limits
    listener = listen("127.0.0.1", 0)
    print(f"Serving at {url_of(listener)}", file=sys.stderr, flush=True)
    server.run([listener])


if __name__ == "__main__":
    main(*sys.argv[1:])
