"""Writing a file so that a failure never damages the one it replaces."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path to write to, and rename it over `path` if the block succeeds.

    A link is followed and an existing file keeps its permissions. A device or a pipe, such as
    /dev/null, is yielded as it is, since renaming over it would destroy it.
    """
    target = Path(path)
    if target.exists() and not target.is_file():
        yield target
        return
    target = Path(os.path.realpath(target))
    temporary = target.with_name(f".{os.urandom(6).hex()}.{target.name[-48:]}")
    try:
        temporary.touch(exist_ok=False)
    except OSError as error:  # name the file that the caller asked for
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    try:
        mode = temporary.stat().st_mode  # a writer may swap in a private file of its own
        yield temporary
        with temporary.open("r+b") as finished:
            os.fsync(finished.fileno())
        if target.exists():
            mode = target.stat().st_mode
        if mode != temporary.stat().st_mode:  # some file systems refuse any chmod
            temporary.chmod(stat.S_IMODE(mode))
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)
