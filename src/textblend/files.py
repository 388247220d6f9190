"""Writing a file so that a failure never damages the one it replaces."""

import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_DRAFT = re.compile(r"\.[0-9a-f]{12}\..+", re.DOTALL)


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path to write to, and rename it over `path` if the block succeeds.

    A link is followed. An existing file keeps its permissions, and until the end only its writer
    can read the draft. A device or a pipe, such as /dev/null, is yielded as it is, since renaming
    over it would destroy it.
    """
    target = Path(path)
    if target.exists() and not target.is_file():
        yield target
        return
    target = Path(os.path.realpath(target))
    draft = target.with_name(f".{os.urandom(6).hex()}.{target.name[-48:]}")
    try:
        try:
            draft.touch(0o600 if target.exists() else 0o666, exist_ok=False)
        except OSError as error:  # name the file that the caller asked for
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        created = draft.stat()  # a writer may swap in a private file of its own
        yield draft
        with draft.open("r+b") as finished:
            os.fsync(finished.fileno())
        _copy_permissions(target.stat() if target.exists() else created, draft)
        draft.replace(target)
    except BaseException:
        with suppress(OSError):  # the first error is the one to report
            draft.unlink()
        raise
    sync_folder(target.parent)


def sync_folder(folder: Path) -> None:
    """Make the renames in a folder outlast a power cut, where the system can."""
    with suppress(OSError):  # Windows and some network file systems cannot
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def remove_drafts(folder: Path) -> None:
    """Remove what processes that were killed inside `replacing` left in a folder."""
    with suppress(FileNotFoundError):
        for path in list(folder.iterdir()):
            if _DRAFT.fullmatch(path.name):
                path.unlink(missing_ok=True)


def _copy_permissions(wanted: os.stat_result, draft: Path) -> None:
    mode, found = stat.S_IMODE(wanted.st_mode), draft.stat()
    if wanted.st_gid != found.st_gid:
        try:
            os.chown(draft, -1, wanted.st_gid)
        except OSError:  # the draft's group gets no more than everyone had
            mode &= ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3
    if mode != stat.S_IMODE(found.st_mode):  # some file systems refuse any chmod
        draft.chmod(mode)
