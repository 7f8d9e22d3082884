"""A loaded model: its weights and its vocabulary."""

import ctypes
import os
import platform
from collections.abc import Sequence
from pathlib import Path

from stepeval_local._util.errors import StepEvalError
from stepeval_local.native.devices import Device
from stepeval_local.native.library import last_errors, llama


class Model:
    def __init__(
        self, path: Path, gpus: Sequence[Device] = (), gpu_layers: int = 0, no_alloc: bool = False
    ) -> None:
        """With `no_alloc`, no weights are loaded, and the model serves only to measure buffers."""
        self.device = gpus[0].kind if gpus else "cpu"
        handles = (ctypes.c_void_p * (len(gpus) + 1))(*(gpu.handle for gpu in gpus))
        options = llama.llama_model_default_params()
        options.devices = ctypes.addressof(handles)
        options.n_gpu_layers, options.no_alloc = gpu_layers, no_alloc
        # On x86, weights that are left as they are get llama.cpp's faster, tiled matrix product.
        # Other processors have none, and do better to repack them.
        is_x86 = platform.machine().lower() in ("x86_64", "amd64")
        options.use_extra_bufts = not is_x86 and not gpus
        if options.use_extra_bufts or no_alloc or self.device in ("cuda", "vulkan"):
            options.load_mode = llama.LLAMA_LOAD_MODE_NONE  # Otherwise copied weights stay mapped.
        self.handle = llama.llama_model_load_from_file(os.fsencode(path), options)
        if not self.handle:
            raise StepEvalError(
                f"llama.cpp cannot load {path}: {last_errors()}. Convert or copy it again."
            )
        self.vocabulary = llama.llama_model_get_vocab(self.handle)
        self.vocabulary_size: int = llama.llama_vocab_n_tokens(self.vocabulary)
        self.end_token: int = llama.llama_vocab_eos(self.vocabulary)
        self._pieces: dict[int, bytes] = {}

    def tokenize(self, text: str) -> list[int]:
        """Tokenize plain text. No token is added, and control markers stay text."""
        encoded = text.encode()
        tokens = (ctypes.c_int32 * len(encoded))()
        count = llama.llama_tokenize(
            self.vocabulary, encoded, len(encoded), tokens, len(tokens), False, False
        )
        return tokens[:count]

    def piece(self, token: int) -> bytes:
        """Return a token's bytes, which may be part of a character. A control token has none."""
        if token not in self._pieces:
            size = -llama.llama_token_to_piece(self.vocabulary, token, None, 0, 0, False)
            text = ctypes.create_string_buffer(size)
            llama.llama_token_to_piece(self.vocabulary, token, text, size, 0, False)
            self._pieces[token] = text.raw
        return self._pieces[token]

    def ends_grammar(self, token: int) -> bool:
        """Whether llama.cpp takes this for an end token. The checkpoint may disagree."""
        return bool(llama.llama_vocab_is_eog(self.vocabulary, token))

    def close(self) -> None:
        llama.llama_model_free(self.handle)
