"""Write files atomically, so that a failure never damages the file that is being replaced."""

import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_TEMPORARY_NAME = re.compile(r"\.[0-9a-f]{12}\..+", re.DOTALL)


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path to write to, and rename it over `path` if the block succeeds.

    A symbolic link is followed. An existing file keeps its permissions, and until it is replaced
    only the writer can read the new content. A device or a pipe, such as /dev/null, is yielded as
    it is, since renaming over it would destroy it.
    """
    target = Path(path)
    if target.exists() and not target.is_file():
        yield target
        return
    target = Path(os.path.realpath(target))
    temporary = target.with_name(f".{os.urandom(6).hex()}.{target.name[-48:]}")
    try:
        try:
            temporary.touch(0o600 if target.exists() else 0o666, exist_ok=False)
        except OSError as error:  # name the file that the caller asked for
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        created = temporary.stat()  # a library may replace it with a file of narrower permissions
        yield temporary
        with temporary.open("r+b") as finished:
            os.fsync(finished.fileno())
        _copy_permissions(target.stat() if target.exists() else created, temporary)
        temporary.replace(target)
    except BaseException:
        with suppress(OSError):  # the first error is the one to report
            temporary.unlink()
        raise
    sync_folder(target.parent)


def sync_folder(folder: Path) -> None:
    """Make the renames in a folder survive a power cut, where the system can."""
    with suppress(OSError):  # Windows and some network file systems cannot
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def remove_drafts(folder: Path) -> None:
    """Remove the temporary files left in `folder` by processes killed inside `replacing`."""
    with suppress(FileNotFoundError):
        for path in list(folder.iterdir()):
            if _TEMPORARY_NAME.fullmatch(path.name):
                path.unlink(missing_ok=True)


def _copy_permissions(wanted: os.stat_result, temporary: Path) -> None:
    mode, found = stat.S_IMODE(wanted.st_mode), temporary.stat()
    if wanted.st_gid != found.st_gid:
        try:
            os.chown(temporary, -1, wanted.st_gid)
        except OSError:  # the group differs, so it gets no more access than everyone had
            mode &= ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3
    if mode != stat.S_IMODE(found.st_mode):  # some file systems refuse any chmod
        temporary.chmod(mode)
