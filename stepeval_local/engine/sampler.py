"""Picks each token of an answer: the model's first choice, unless the grammar overrides it."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from stepeval_local.engine.request import Choice, Completion, FinishReason, Override, Request
from stepeval_local.native.grammar import Grammar
from stepeval_local.native.model import Model

# After an override, the best allowed token is nearly always among this many. Trying all is slow.
_SHORTLIST = 128


class Sampler:
    def __init__(self, request: Request, model: Model, end_tokens: frozenset[int]) -> None:
        self.request = request
        self._model = model
        self._end_tokens = end_tokens
        self._grammar = Grammar(model, request.grammar)
        self._text = bytearray()
        self._tokens: list[int] = []
        self._overrides: list[Override] = []
        self._trace: list[Choice] = []
        self._seen = np.unique(request.prompt) if request.repetition_penalty != 1 else None

    @property
    def text(self) -> bytes:
        return bytes(self._text)

    def sample(self, logits: NDArray[np.float32]) -> int | FinishReason:
        """Choose the next token, or say why the answer is over."""
        if self._seen is not None:  # As transformers does it, over the prompt too.
            scores, penalty = logits[self._seen], self.request.repetition_penalty
            logits[self._seen] = np.where(scores < 0, scores * penalty, scores / penalty)
        given = self.request.trace_from
        ahead = given[len(self._tokens) :] if given else ()
        first = token = ahead[0] if ahead else int(logits.argmax())
        if not np.isfinite(logits[first]):
            raise ArithmeticError("the model's output is not a number, so its weights are damaged")
        if not self._accept(first):
            if first in self._end_tokens and not self.request.may_override_end(self.text):
                return FinishReason.STOPPED_EARLY
            token = self._accept_in_place_of(self._model.piece(first), logits)
        self._tokens.append(token)
        if self._seen is not None:
            self._seen = np.append(self._seen, token)
        start = len(self._text)
        self._text += self._model.piece(token)
        span = range(start, len(self._text))
        if token != first:
            self._overrides.append(Override(span, self._model.piece(first)))
        if given is not None:
            margin = float(logits[token] - np.delete(logits, token).max())
            self._trace.append(Choice(token, span, margin))
        return FinishReason.STOP if self._grammar.allows(self._model.end_token) else token

    def close(self, finish_reason: FinishReason, detail: str = "") -> Completion:
        self._grammar.close()
        return Completion(
            finish_reason, self.text, self._tokens, self._overrides, self._trace, detail
        )

    def _accept(self, token: int) -> bool:
        """Advance the grammar if it allows `token`. Only the grammar may end an answer."""
        # The checkpoint and llama.cpp each have a list of end tokens, and the lists differ.
        is_end = token in self._end_tokens or self._model.ends_grammar(token)
        return not is_end and self._grammar.accept(token)

    def _accept_in_place_of(self, wanted: bytes, logits: NDArray[np.float32]) -> int:
        text = self.text
        for token in self._allowed_best_first(logits):
            piece = self._model.piece(token)
            # After white space, the model would only want the same thing again.
            suits = piece.strip() and self.request.means_the_same(text, wanted, piece)
            if suits and self._accept(token):
                return token
        for token in self._allowed_best_first(logits):
            if self._accept(token):
                return token
        raise ArithmeticError("the grammar allows no token here")

    def _allowed_best_first(self, logits: NDArray[np.float32]) -> Iterator[int]:
        for size in (min(_SHORTLIST, len(logits)), len(logits)):
            allowed = self._grammar.allowed(np.argpartition(logits, -size)[-size:])
            yield from allowed[np.argsort(-logits[allowed], kind="stable")].tolist()
