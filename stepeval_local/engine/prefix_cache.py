"""The KV cache of the tokens that begin every prompt, kept on disk between runs."""

import hashlib
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

from stepeval_local._util.files import replacing, sha256_of
from stepeval_local._util.units import GIB
from stepeval_local.native.context import BatchToken, Context

MAX_FOLDER_BYTES = 2 * GIB


@dataclass(frozen=True)
class PrefixCache:
    """llama.cpp's state file names no model and has no checksum, so its file name holds both."""

    tokens: Sequence[int]
    folder: Path
    model_key: str  # All but the tokens that the state depends on.

    def restore(self, context: Context) -> None:
        """Fill sequence 0, from disk if a sound state is there."""
        key = hashlib.sha256(
            ascii((self.model_key, context.settings, self.tokens)).encode()
        ).hexdigest()
        if self._load(context, key[:32]):
            return
        rows = [BatchToken(0, position, token, False) for position, token in enumerate(self.tokens)]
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
        unnamed = self.folder / f"{uuid4().hex}.unnamed"
        with replacing(unnamed, private=True) as scratch:
            if context.save(0, scratch) != scratch.stat().st_size:
                raise OSError("the state was cut short")
        unnamed.replace(self.folder / f"{key}-{sha256_of(unnamed)}.state")

    def _evict(self) -> None:
        total = 0
        for path in sorted(self.folder.iterdir(), key=lambda path: -path.stat().st_mtime):
            total += path.stat().st_size
            if total > MAX_FOLDER_BYTES:
                path.unlink()
