"""Writing files so that a partial one never passes for the whole."""

import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from stepeval_local.errors import StepEvalError

MIB = 2**20
GIB = 2**30


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` only if the block succeeds.

    The scratch name is fixed, so the next attempt reuses what a killed one left. Callers that
    may race for one path use `sole_writer`.
    """
    scratch = path.with_name(f".{path.name}.partial")
    try:
        yield scratch
        with scratch.open("r+b") as written:
            os.fsync(written.fileno())
        if path.exists():
            shutil.copymode(path, scratch)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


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
        with suppress(
            OSError
        ):  # Windows cannot remove it while it is held, and does so on release.
            Path(lock.lock_file).unlink()
        lock.release()


def require_space(needs: dict[Path, int]) -> None:
    """Refuse unless each folder's disk has room. Folders on one disk need room together."""
    by_disk: dict[int, int] = {}
    for folder, size in needs.items():
        existing = next(p for p in (folder, *folder.absolute().parents) if p.exists())
        disk = existing.stat().st_dev
        by_disk[disk] = by_disk.get(disk, 0) + size
        # What a killed run left will be written over.
        leftovers = sum(path.stat().st_size for path in folder.glob(".*.partial"))
        free = shutil.disk_usage(existing).free + leftovers
        if by_disk[disk] > free:
            raise StepEvalError(
                f"Not enough disk space for {folder}: {size_text(by_disk[disk])} is needed and "
                f"{size_text(free)} is free. Free some, or choose another disk with -o, "
                "STEPEVAL_HOME (converted models) or HF_HOME (downloads)."
            )


def sha256_of(path: Path, start: int = 0) -> str:
    with path.open("rb") as file:
        file.seek(start)
        return hashlib.file_digest(file, "sha256").hexdigest()


def size_text(size: float) -> str:
    return f"{size / GIB:.1f} GiB" if size >= GIB else f"{size / MIB:.0f} MiB"
