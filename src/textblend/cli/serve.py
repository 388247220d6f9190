"""textblend serve"""

import os
from pathlib import Path
from typing import Annotated

import typer

from textblend.cli.predict import load_fields
from textblend.cli.shared.options import (
    KeepTop,
    LabelOrScoreThreshold,
    MinPrecision,
    ModelPath,
    TopK,
    option,
    switch,
)
from textblend.cli.shared.output import notice
from textblend.data.writers.columns import PredictionFields
from textblend.errors import ConfigError
from textblend.extras import require_extra
from textblend.integrations.server.settings import MAX_TOKEN_CHARACTERS, ServerSettings
from textblend.units import parse_size

_TOKEN_VARIABLE = "TEXTBLEND_TOKEN"


def serve(
    model_path: ModelPath,
    host: Annotated[
        str,
        typer.Option(
            "--host", metavar="ADDRESS", help="0.0.0.0 is open to all who have the token."
        ),
    ] = "127.0.0.1",
    port: Annotated[
        int, typer.Option("--port", metavar="N", min=0, max=65535, help="0 picks a free port.")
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
        str, typer.Option("--max-body", metavar="SIZE", help="The largest request body.")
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
        token=_read_token(token_file),
        max_body=parse_size(max_body),
        max_batch=max_batch,
    )
    has_token = settings.token is not None
    if has_token and allow_anyone:
        raise ConfigError(
            f"Give either --allow-anyone or a token (--token-file or {_TOKEN_VARIABLE}), not both."
        )
    require_extra("serve", "Serving")
    fields = load_fields(model_path, min_precision, threshold, top_k, keep_top)
    if fields.top_share is not None:  # a server never sees all its input, so cannot rank it
        fields = PredictionFields(fields.model, cut=fields.model.cut(fields.top_share))
        notice(f"The cut is that of the validation rows: {fields.cut:.9g}.")

    from textblend.integrations.server.app import create_app
    from textblend.integrations.server.process import listen, make_server, run, url_of

    server = make_server(create_app(fields, settings), settings)
    with listen(host, port, loopback_only=not (has_token or allow_anyone)) as listener:
        run(server, listener, lambda: notice(f"Serving {model_path} at {url_of(listener)}"))


def _read_token(path: Path | None) -> str | None:
    """The token from the file or the environment, or None if neither was given.

    An empty token is returned as it is, to be refused: a secret that failed to load must not leave
    the server open.
    """
    if path is None:
        token = os.environ.get(_TOKEN_VARIABLE)
        return token and token.strip()
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.read(2 * MAX_TOKEN_CHARACTERS).strip()
