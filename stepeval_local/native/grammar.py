"""Wraps llama.cpp's GBNF matcher, which tracks the grammar through one answer."""

import ctypes

import numpy as np
from numpy.typing import NDArray

from stepeval_local.native.library import last_errors, llama
from stepeval_local.native.model import Model

_CANDIDATE = np.dtype([("token", "i4"), ("logit", "f4"), ("probability", "f4")])


class Grammar:
    def __init__(self, model: Model, rules: str) -> None:
        self._sampler = llama.llama_sampler_init_grammar(model.vocabulary, rules.encode(), b"root")
        if not self._sampler:  # Later calls would silently ignore a null sampler.
            raise ValueError(f"the grammar does not parse: {last_errors()}")
        self._one = llama.llama_token_data()
        self._only_one = llama.llama_token_data_array(ctypes.pointer(self._one), 1, -1, False)

    def allows(self, token: int) -> bool:
        self._one.id, self._one.logit = token, 0
        llama.llama_sampler_apply(self._sampler, ctypes.byref(self._only_one))
        return not self._one.logit

    def accept(self, token: int) -> bool:
        """Move past `token` if the grammar allows it. Accepting unchecked would abort."""
        if not self.allows(token):
            return False
        llama.llama_sampler_accept(self._sampler, token)
        return True

    def allowed(self, tokens: NDArray[np.intp]) -> NDArray[np.intp]:
        candidates = np.zeros(len(tokens), _CANDIDATE)
        candidates["token"] = tokens
        pointer = candidates.ctypes.data_as(llama.llama_token_data_p)
        listed = llama.llama_token_data_array(pointer, len(tokens), -1, False)
        llama.llama_sampler_apply(self._sampler, ctypes.byref(listed))
        kept: NDArray[np.intp] = tokens[candidates["logit"] == 0]
        return kept

    def close(self) -> None:
        llama.llama_sampler_free(self._sampler)
