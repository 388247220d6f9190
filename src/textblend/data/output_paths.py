"""Check an output path before any work is done, so that no input is overwritten."""

import os
import stat
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from textblend.errors import ConfigError

File = Path | str | int  # a path or a descriptor


def check_output(output: Path | None, inputs: Mapping[str, File | Sequence[File] | None]) -> None:
    """Refuse an output that cannot be written, or that is an input by any link or redirection.

    No `output` means standard output. `inputs` maps a role to its file or files, in which `-` is
    standard input.
    """
    written = _identity(output or 1)
    for role, read in inputs.items():
        files = [read] if isinstance(read, File) else read or ()
        if written and any(written == _identity(0 if file == "-" else file) for file in files):
            raise ConfigError(f"The output is the {role} file. Write it somewhere else.")
    if output is None:
        return
    refuse_standard_output(output)
    if output.is_dir():
        raise ConfigError(f"{output} is a folder. Give a file name.")
    if output.is_file() or not output.exists():
        try:
            tempfile.TemporaryFile(dir=output.resolve().parent).close()
        except OSError as error:
            raise ConfigError(f"Cannot write {output}: {error.strerror}.") from error


def refuse_standard_output(output: Path) -> None:
    if output == Path("-"):
        raise ConfigError("This cannot go to standard output. Give a folder or file name.")


def _identity(file: File) -> tuple[int, int] | None:
    """What identifies a regular file."""
    with suppress(OSError):
        status = os.stat(file)  # noqa: PTH116
        if stat.S_ISREG(status.st_mode):
            return status.st_dev, status.st_ino
    return None
