"""The textblend command. Each module parses arguments, calls the library and prints."""

import io
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a console may lack a label's script
    try:
        with _stopping_cleanly():
            from textblend.cli.app import app  # here, so that Ctrl-C during start-up is quiet too

            # On Windows, Typer would expand patterns and variables even in --text.
            app(prog_name="textblend", windows_expand_args=False)
    except KeyboardInterrupt:
        sys.exit(130)


@contextmanager
def _stopping_cleanly() -> Iterator[None]:
    """Treat SIGTERM and SIGHUP as Ctrl-C, which removes drafts, and then end by that signal."""
    received: list[int] = []

    def stop(number: int, frame: object) -> None:
        received.append(number)
        if len(received) == 1:  # `timeout` and a closing terminal both signal twice
            raise KeyboardInterrupt

    numbers = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]
    # One that is ignored, as under nohup, stays so.
    handled = [number for number in numbers if signal.getsignal(number) == signal.SIG_DFL]
    for number in handled:
        signal.signal(number, stop)
    try:
        yield
    finally:
        for number in handled:
            signal.signal(number, signal.SIG_DFL)
        if received:
            signal.raise_signal(received[0])
