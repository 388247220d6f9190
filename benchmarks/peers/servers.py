"""The servers that `textblend serve` is compared with, started by benchmarks.server.

The only argument is an optional fastText model.
Both servers have uvicorn's fastest parser, the same event loop as ours and no access log. They
predict on that loop, and have no limits and no metrics. Without a model, the route only validates
the body and returns a constant.
"""

import sys
from collections.abc import Callable

import uvicorn
from fastapi import FastAPI
from fastapi.responses import JSONResponse
from pydantic import BaseModel

from benchmarks.peers.fasttext_peer import tokenise
from textblend.integrations.server.process import listen, url_of

Predict = Callable[[list[str]], list[tuple[float, str]]]


class Texts(BaseModel):
    texts: list[str]


def _fasttext(path: str) -> Predict:
    import fasttext

    predict = fasttext.load_model(path).f.predict  # the binding: its wrapper is slower
    return lambda texts: [predict(f"{line}\n", 1, 0.0, "strict")[0] for line in tokenise(texts)]


def main(arguments: list[str]) -> None:
    predict: Predict = _fasttext(*arguments) if arguments else lambda texts: [(1, "")] * len(texts)
    app = FastAPI()

    @app.post("/predict")
    async def answer(body: Texts) -> JSONResponse:
        rows = [{"label": label, "confidence": value} for value, label in predict(body.texts)]
        return JSONResponse({"predictions": rows})

    config = uvicorn.Config(
        app,
        http="httptools",
        loop="asyncio",
        proxy_headers=False,
        server_header=False,
        access_log=False,
        log_level="error",
    )
    listener = listen("127.0.0.1", 0)
    print(f"Serving at {url_of(listener)}", file=sys.stderr, flush=True)
    uvicorn.Server(config).run([listener])


if __name__ == "__main__":
    main(sys.argv[1:])
