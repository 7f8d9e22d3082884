"""The KV cache of the tokens that begin every prompt, kept on disk between runs."""

import hashlib
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

from stepeval_local._util.files import replacing, sha256_of
from stepeval_local._util.units import GIB
from stepeval_local.native.context import Context, Span
from stepeval_local.native.host_kv import PREFIX

MAX_FOLDER_BYTES = 2 * GIB


class PrefixCache:
    """A saved state names no model and has no checksum, so its file name holds both."""

    def __init__(self, tokens: Sequence[int], folder: Path, model_key: object) -> None:
        """`model_key` is all but the tokens that the state depends on."""
        self.tokens, self._folder, self._model_key = tokens, folder, model_key
        self.done = 0.0  # The share of it that is in the context.

    def restore(self, context: Context) -> None:
        """Put the prefix into a new context, from disk if a sound state is there."""
        context.kv.open(PREFIX, 0)
        if self.tokens:
            context.kv.reserve(PREFIX, len(self.tokens))
            step = context.capacity.batch_tokens
            depends_on = self._model_key, min(step, len(self.tokens)), self.tokens
            key = hashlib.sha256(ascii(depends_on).encode()).hexdigest()[:32]
            if not self._load(context, key):
                for start in range(0, len(self.tokens), step):
                    self.done = start / len(self.tokens)
                    context.run([Span(PREFIX, start, self.tokens[start : start + step], 0)])
                with suppress(OSError):  # A full or read-only cache only costs time.
                    self._save(context, key)
                    self._evict()
        self.done = 1

    def _load(self, context: Context, key: str) -> bool:
        for path in self._folder.glob(f"{key}-*.state"):
            with suppress(OSError):
                if path.stem == f"{key}-{sha256_of(path)}" and context.kv.load_prefix(path):
                    with suppress(OSError):
                        os.utime(path)
                    return True
                path.unlink()
        return False

    def _save(self, context: Context, key: str) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        unnamed = self._folder / f"{uuid4().hex}.unnamed"
        with replacing(unnamed, private=True) as scratch:
            context.kv.save_prefix(scratch)
        unnamed.replace(self._folder / f"{key}-{sha256_of(unnamed)}.state")

    def _evict(self) -> None:
        total = 0
        for path in sorted(self._folder.iterdir(), key=lambda path: -path.stat().st_mtime):
            total += path.stat().st_size
            if total > MAX_FOLDER_BYTES:
                path.unlink()
