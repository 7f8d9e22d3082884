"""The KV state of the tokens that begin every prompt, kept on disk between runs."""

import hashlib
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

from stepeval_local.files import GIB, sha256_of
from stepeval_local.native.context import Context, Row

MAX_FOLDER_BYTES = 2 * GIB


@dataclass(frozen=True)
class Preamble:
    """llama.cpp's state file names no model and has no checksum, so its file name holds both."""

    tokens: Sequence[int]
    folder: Path
    model_key: str  # All but the tokens that the state depends on.

    def put_in(self, context: Context) -> None:
        """Fill slot 0, from disk if a sound state is there."""
        key = hashlib.sha256(
            ascii((self.model_key, context.settings, self.tokens)).encode()
        ).hexdigest()
        if self._load(context, key[:32]):
            return
        rows = [Row(0, position, token, False) for position, token in enumerate(self.tokens)]
        for start in range(0, len(rows), context.max_rows):
            context.run(rows[start : start + context.max_rows])
        with suppress(OSError):  # A full or read-only cache only costs time.
            self._save(context, key[:32])
            self._evict()

    def _load(self, context: Context, key: str) -> bool:
        for path in self.folder.glob(f"{key}-*.state"):
            with suppress(OSError):
                if path.stem == f"{key}-{sha256_of(path)}" and context.load(0, path):
                    with suppress(OSError):
                        os.utime(path)
                    return True
                path.unlink()
        return False

    def _save(self, context: Context, key: str) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        scratch = self.folder / f"{uuid4().hex}.partial"
        try:
            scratch.touch(0o600)  # The prompt may be private.
            size = context.save(0, scratch)
            if scratch.stat().st_size == size:
                scratch.replace(self.folder / f"{key}-{sha256_of(scratch)}.state")
        finally:
            scratch.unlink(missing_ok=True)

    def _evict(self) -> None:
        total = 0
        for path in sorted(self.folder.iterdir(), key=lambda path: -path.stat().st_mtime):
            total += path.stat().st_size
            if total > MAX_FOLDER_BYTES:
                path.unlink()
