"""The textblend command. Each module parses arguments, calls the library and prints."""

import io
import sys


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a console may lack a label's script
    try:
        from textblend.cli.app import app  # here, so that Ctrl-C during start-up is quiet too

        app(prog_name="textblend")
    except KeyboardInterrupt:
        sys.exit(130)
