"""textblend serve"""

import os
from pathlib import Path
from typing import Annotated

import typer

from textblend.cli.options import (
    KeepTop,
    LabelOrScoreThreshold,
    MinPrecision,
    ModelPath,
    TopK,
    option,
    switch,
)
from textblend.cli.output import notice
from textblend.cli.predict import load_answers
from textblend.data.writers.columns import Answers
from textblend.errors import ConfigError
from textblend.extras import require_extra
from textblend.integrations.server.settings import MAX_TOKEN_CHARACTERS, ServerSettings
from textblend.units import parse_size

_TOKEN_VARIABLE = "TEXTBLEND_TOKEN"


def serve(
    model_path: ModelPath,
    host: Annotated[
        str,
        typer.Option("--host", metavar="ADDRESS", help="0.0.0.0 lets other machines in, by token."),
    ] = "127.0.0.1",
    port: Annotated[
        int, typer.Option("--port", metavar="N", min=0, max=65535, help="0 takes a free one.")
    ] = 8000,
    token_file: Annotated[
        Path | None,
        option(
            "--token-file", "FILE", f"Require the bearer token in it. Or set {_TOKEN_VARIABLE}."
        ),
    ] = None,
    allow_anyone: Annotated[
        bool, switch("--allow-anyone", "Serve other machines with no token.")
    ] = False,
    max_body: Annotated[
        str, typer.Option("--max-body", metavar="SIZE", help="The largest request.")
    ] = f"{ServerSettings.max_body / 1e6:g}MB",
    max_batch: Annotated[
        int,
        typer.Option("--max-batch", metavar="N", min=1, max=10**6, help="Most texts in a request."),
    ] = ServerSettings.max_batch,
    min_precision: MinPrecision = None,
    threshold: LabelOrScoreThreshold = None,
    top_k: TopK = None,
    keep_top: KeepTop = None,
) -> None:
    """Predict and explain over HTTP, with a page to try a text."""
    settings = ServerSettings(
        model_name=model_path.name,
        token=_token(token_file),
        max_body=parse_size(max_body),
        max_batch=max_batch,
    )
    is_locked = settings.token is not None
    if is_locked and allow_anyone:
        raise ConfigError(
            f"Give either --allow-anyone or a token (--token-file or {_TOKEN_VARIABLE}), not both."
        )
    require_extra("serve", "Serving")
    answers, top_share = load_answers(model_path, min_precision, threshold, top_k, keep_top)
    if top_share is not None:
        answers = Answers(answers.model, cut=answers.model.cut(top_share))
        notice(f"The cut is that of the validation rows: {answers.cut:.7g}.")

    from textblend.integrations.server.app import create_app
    from textblend.integrations.server.process import listen, make_server, run, url_of

    server = make_server(create_app(answers, settings), settings)
    with listen(host, port, loopback_only=not (is_locked or allow_anyone)) as listener:
        run(server, listener, lambda: notice(f"Serving {model_path} at {url_of(listener)}"))


def _token(path: Path | None) -> str | None:
    """An empty one is kept and refused: a secret that failed to load must not open the server."""
    if path is None:
        token = os.environ.get(_TOKEN_VARIABLE)
        return token and token.strip()
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.read(2 * MAX_TOKEN_CHARACTERS).strip()
