"""textblend serve"""

import os
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated

import typer

import textblend
from textblend.cli.answers import MinPrecision, with_answers
from textblend.cli.explain import _result
from textblend.cli.options import ModelPath, option
from textblend.cli.output import notice
from textblend.data.writers.answers import Answers
from textblend.deploy.server.settings import MAX_TOKEN_CHARACTERS, ServerSettings
from textblend.errors import ConfigError
from textblend.extras import require_extra
from textblend.units import parse_share, parse_size

_TOKEN_VARIABLE = "TEXTBLEND_TOKEN"


def serve(
    model_path: ModelPath,
    host: Annotated[
        str, typer.Option("--host", metavar="ADDRESS", help="0.0.0.0 lets other machines in.")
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
    max_body: Annotated[
        str, typer.Option("--max-body", metavar="SIZE", help="The largest request.")
    ] = f"{ServerSettings.max_body / 1e6:g}MB",
    max_batch: Annotated[
        int,
        typer.Option("--max-batch", metavar="N", min=1, max=10**6, help="Most texts in a request."),
    ] = ServerSettings.max_batch,
    min_precision: MinPrecision = None,
    threshold: Annotated[
        float | None,
        option("--threshold", "NUMBER", "The least probability of a label, or score to keep."),
    ] = None,
    top_k: Annotated[
        int | None,
        typer.Option("--top-k", metavar="K", min=1, help="List the K most probable labels."),
    ] = None,
    keep_top: Annotated[
        str | None, option("--keep-top", "SHARE", "Such as 10%: mark the best scores to keep.")
    ] = None,
) -> None:
    """Predict and explain over HTTP, with a page to try a text."""
    settings = ServerSettings(
        token=_token(token_file), max_body=parse_size(max_body), max_batch=max_batch
    )
    require_extra("serve", "Serving")
    answers = _answers(model_path, min_precision, threshold, top_k, keep_top)

    from textblend.deploy.server.app import create_app
    from textblend.deploy.server.process import listen, make_server, run, url_of

    server = make_server(create_app(answers, _result, settings), settings)
    with listen(host, port) as listener:
        if settings.token is None and not ip_address(listener.getsockname()[0]).is_loopback:
            notice(
                f"Anyone who can reach this port can use it. Set {_TOKEN_VARIABLE} to stop that."
            )
        run(server, listener, lambda: notice(f"Serving {model_path} at {url_of(listener)}"))


def _token(path: Path | None) -> str | None:
    """An empty one is kept and refused: a secret that failed to load must not open the server."""
    if path is None:
        token = os.environ.get(_TOKEN_VARIABLE)
        return token and token.strip()
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.read(2 * MAX_TOKEN_CHARACTERS).strip()


def _answers(
    path: Path,
    min_precision: str | None,
    threshold: float | None,
    top_k: int | None,
    keep_top: str | None,
) -> Answers:
    model = textblend.load(path)
    if model.task != "score":
        if keep_top is not None:
            raise ConfigError(f"--keep-top is for scores, and {path} gives labels.")
        return Answers(with_answers(model, min_precision, threshold), top_k)
    if top_k or min_precision is not None:
        raise ConfigError(f"{path} gives a score. Cut it with --keep-top or --threshold.")
    if keep_top is None:
        return Answers(model, cut=threshold)
    if threshold is not None:
        raise ConfigError("Give either --keep-top or --threshold, not both.")
    cut = model.cut(parse_share(keep_top))
    notice(f"The cut is that of the validation rows: {cut:.7g}.")
    return Answers(model, cut=cut)
