"""Writes files so that a partly written one is never mistaken for a finished one."""

import hashlib
import os
import shutil
import stat
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from stepeval_local._util.errors import StepEvalError
from stepeval_local._util.units import size_text

_RENAME_TRIES = 100 if sys.platform == "win32" else 0

Source = str | os.PathLike[str]  # A file, or - for standard input.


@contextmanager
def replacing(
    path: Path, made_from: Iterable[Source] = (), private: bool = False
) -> Iterator[Path]:
    """Yield an empty scratch file that becomes `path` only if the block succeeds.

    Its permissions are no wider than those of `path` and `made_from`. Its name is fixed, so the
    next attempt removes what a killed one left. Use `sole_writer` if two processes may write it.
    """
    scratch = path.with_name(f".{path.name}.partial")
    mode = 0o600 if private else _most_private([path, *made_from], path.parent)
    try:
        scratch.unlink(missing_ok=True)
        scratch.touch(mode, exist_ok=False)
        yield scratch
        with scratch.open("r+b") as written:
            os.fsync(written.fileno())
        if path.exists():
            scratch.chmod(mode)  # Restore the permissions that the umask removed.
        rename(scratch, path)
    finally:
        scratch.unlink(missing_ok=True)


def rename(scratch: Path, path: Path) -> None:
    """Rename a file. Retry on Windows, where a virus scanner or a reader may briefly block it."""
    for _ in range(_RENAME_TRIES):
        with suppress(PermissionError):
            scratch.replace(path)
            return
        time.sleep(0.1)
    scratch.replace(path)


def _most_private(sources: Iterable[Source], folder: Path) -> int:
    mode = 0o666
    for source in sources:
        with suppress(FileNotFoundError):
            found = os.stat(0 if source == "-" else source)  # noqa: PTH116
            mode &= found.st_mode | 0o600
            if not found.st_mode & stat.S_IROTH and found.st_gid != _group_of_new_files(folder):
                mode &= ~stat.S_IRWXG
    return mode


def _group_of_new_files(folder: Path) -> int:
    found = folder.stat()
    is_inherited = sys.platform == "darwin" or found.st_mode & stat.S_ISGID
    return found.st_gid if is_inherited else os.getegid()


@contextmanager
def sole_writer(path: Path) -> Iterator[None]:
    """Keep other processes from writing `path`. The lock ends with the process, however it dies."""
    lock = FileLock(path.with_name(f".{path.name}.lock"))
    try:
        lock.acquire(blocking=False)
    except Timeout as error:
        raise StepEvalError(
            f"Another process is writing {path}. Wait for it, or stop it."
        ) from error
    try:
        yield
    finally:
        # Windows cannot delete a held lock file. There, filelock deletes it on release.
        with suppress(OSError):
            Path(lock.lock_file).unlink()
        lock.release()


def require_space(needs: dict[Path, int]) -> None:
    """Raise unless each folder's disk has room. The needs of folders on one disk are added up."""
    by_disk: dict[int, int] = {}
    for folder, size in needs.items():
        existing = next(p for p in (folder, *folder.absolute().parents) if p.exists())
        disk = existing.stat().st_dev
        by_disk[disk] = by_disk.get(disk, 0) + size
        # Files that a killed run left will be overwritten, so their space counts as free.
        leftovers = [*folder.glob(".*.partial"), *folder.glob(".*.calibrating/*")]
        free = shutil.disk_usage(existing).free + sum(path.stat().st_size for path in leftovers)
        if by_disk[disk] > free:
            raise StepEvalError(
                f"Not enough disk space for {folder}: {size_text(by_disk[disk])} is needed and "
                f"{size_text(free)} is free. Free some space, or choose another disk with -o, "
                "STEPEVAL_HOME (converted models) or HF_HOME (downloads)."
            )


def sha256_of(path: Path, start: int = 0) -> str:
    with path.open("rb") as file:
        file.seek(start)
        return hashlib.file_digest(file, "sha256").hexdigest()
