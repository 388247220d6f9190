"""Registers the commands, and turns expected failures into a message and an exit code."""

import errno
import functools
import os
import sys
from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

import textblend
from textblend.cli.audit import audit
from textblend.cli.compare import compare
from textblend.cli.ensemble import ensemble
from textblend.cli.evaluate import evaluate
from textblend.cli.explain import explain
from textblend.cli.export import export
from textblend.cli.filter import filter
from textblend.cli.info import info
from textblend.cli.inspect import inspect
from textblend.cli.lm.evaluate import evaluate as lm_evaluate
from textblend.cli.lm.find_rate import find_rate
from textblend.cli.lm.import_checkpoint import import_checkpoint
from textblend.cli.lm.parse import parse
from textblend.cli.lm.train import train as lm_train
from textblend.cli.predict import predict
from textblend.cli.serve import serve
from textblend.cli.shared.output import notice
from textblend.cli.suggest import suggest
from textblend.cli.train import train
from textblend.errors import TextBlendError

EXIT_FAILED = 1
EXIT_CLOSED_PIPE = 141  # what a shell reports for any program that SIGPIPE ends


def _without_bool(parameters: list[Any]) -> list[Any]:
    """With no metavar, the help would show `--help <bool>`, as if a switch took a value."""
    for parameter in parameters:
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    return parameters


class _Command(TyperCommand):
    def get_params(self, ctx: Any) -> list[Any]:
        return _without_bool(super().get_params(ctx))


class _Group(TyperGroup):
    def get_params(self, ctx: Any) -> list[Any]:
        return _without_bool(super().get_params(ctx))


app = typer.Typer(
    cls=_Group, add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False
)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"textblend {textblend.__version__}")
        raise typer.Exit


@app.callback(context_settings={"help_option_names": ["-h", "--help"]})
def _root(
    version: Annotated[
        bool,
        typer.Option(
            "--version",
            callback=_print_version,
            is_eager=True,
            help="Show the version.",
        ),
    ] = False,
) -> None:
    """Train a tiny text classifier from an accurate teacher, and predict in microseconds."""


def _reporting_errors(command: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        try:
            command(**arguments)
            sys.stdout.flush()
        except TextBlendError as error:
            notice(f"Error: {error}")
            raise typer.Exit(EXIT_FAILED) from None
        except OSError as error:
            _drop_unwritable_output()
            if _is_closed_pipe(error):
                raise typer.Exit(EXIT_CLOSED_PIPE) from None
            where = f"{error.filename}: " if error.filename else ""
            notice(f"Error: {where}{error.strerror or error}")
            raise typer.Exit(EXIT_FAILED) from None

    return run


def _is_closed_pipe(error: OSError) -> bool:
    on_windows = os.name == "nt" and error.errno == errno.EINVAL and error.filename is None
    return isinstance(error, BrokenPipeError) or on_windows


def _drop_unwritable_output() -> None:
    """Python flushes standard output as it exits, and would complain of the same failure."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


_COMMANDS = (
    *(train, predict, filter, evaluate, audit, suggest, explain),
    *(compare, ensemble, export, serve, inspect, info),
)
for _command in _COMMANDS:
    app.command(cls=_Command)(_reporting_errors(_command))

_lm = typer.Typer(
    cls=_Group, no_args_is_help=True, help="Pretrain and use language models, which can teach."
)
app.add_typer(_lm, name="lm")
_lm.command("train", cls=_Command)(_reporting_errors(lm_train))
_lm.command("evaluate", cls=_Command)(_reporting_errors(lm_evaluate))
_lm.command("parse", cls=_Command)(_reporting_errors(parse))
_lm.command("find-rate", cls=_Command)(_reporting_errors(find_rate))
_lm.command("import", cls=_Command)(_reporting_errors(import_checkpoint))
