"""Keeps the KV cache of the tokens that begin every prompt on disk between runs."""

import hashlib
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

from stepeval_local._util.files import replacing, sha256_of
from stepeval_local._util.units import GIB
from stepeval_local.native.context import Context, Span
from stepeval_local.native.host_kv import PREFIX

MAX_FOLDER_BYTES = 2 * GIB
_OUR_FILE = re.compile(r"\.?[0-9a-f]{32}(-[0-9a-f]{64}\.state|\.unnamed(\.partial)?)")


class PrefixCache:
    """The prompt's fixed start. A saved state's file name holds its key and its checksum."""

    def __init__(self, tokens: Sequence[int], folder: Path | None, model_key: object) -> None:
        """`model_key` identifies everything besides the tokens that the state depends on."""
        self.tokens, self._folder, self._model_key = tokens, folder, model_key
        self.done = 0.0  # The fraction of the prefix that is in the context so far.

    def restore(self, context: Context) -> None:
        """Put the prefix into a new context, from disk if an undamaged state is there."""
        context.kv.open(PREFIX, 0)
        if self.tokens:
            context.kv.reserve(PREFIX, len(self.tokens))
            step = context.capacity.batch_tokens
            depends_on = self._model_key, min(step, len(self.tokens)), self.tokens
            key = hashlib.sha256(ascii(depends_on).encode()).hexdigest()[:32]
            if not self._folder:
                self._compute(context)
            elif not _load(context, self._folder, key):
                self._compute(context)
                with suppress(OSError):  # A full or read-only cache only costs time.
                    _save(context, self._folder, key)
                    _evict(self._folder)
        self.done = 1

    def _compute(self, context: Context) -> None:
        step = context.capacity.batch_tokens
        for start in range(0, len(self.tokens), step):
            self.done = start / len(self.tokens)
            context.run([Span(PREFIX, start, self.tokens[start : start + step], 0)])


def _load(context: Context, folder: Path, key: str) -> bool:
    for path in folder.glob(f"{key}-*.state"):
        with suppress(OSError):
            if path.stem == f"{key}-{sha256_of(path)}" and context.kv.load_prefix(path):
                with suppress(OSError):
                    os.utime(path)
                return True
            path.unlink()
    return False


def _save(context: Context, folder: Path, key: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    unnamed = folder / f"{uuid4().hex}.unnamed"
    with replacing(unnamed, private=True) as scratch:
        context.kv.save_prefix(scratch)
    unnamed.replace(folder / f"{key}-{sha256_of(unnamed)}.state")


def _evict(folder: Path) -> None:
    """Delete the least recently used of our own files, down to the limit."""
    ours = [path for path in folder.iterdir() if _OUR_FILE.fullmatch(path.name)]
    total = 0
    for path in sorted(ours, key=lambda path: -path.stat().st_mtime):
        total += path.stat().st_size
        if total > MAX_FOLDER_BYTES:
            path.unlink()
