"""One answer being written: the model's first choice each time, unless the grammar overrides it."""

import numpy as np
from numpy.typing import NDArray

from stepeval_local.engine.request import Choice, Completion, FinishReason, Request
from stepeval_local.native.grammar import Grammar
from stepeval_local.native.model import Model

# After a override, the best allowed token is nearly always among this many. Trying all is slow.
_SHORTLIST = 128


class Sampler:
    def __init__(self, request: Request, model: Model, end_tokens: frozenset[int]) -> None:
        self.request = request
        self._model = model
        self._end_tokens = end_tokens
        self._grammar = Grammar(model, request.grammar)
        self._text = bytearray()
        self._tokens = 0
        self._overridden: list[range] = []
        self._trace: list[Choice] = []
        self._seen = np.unique(request.prompt) if request.repetition_penalty != 1 else None

    @property
    def text(self) -> bytes:
        return bytes(self._text)

    def sample(self, logits: NDArray[np.float32]) -> int | FinishReason:
        """Choose the next token, or say why there is none."""
        if self._seen is not None:  # As transformers does it, over the prompt too.
            scores, penalty = logits[self._seen], self.request.repetition_penalty
            logits[self._seen] = np.where(scores < 0, scores * penalty, scores / penalty)
        given = self.request.trace_from
        ahead = given[self._tokens :] if given else ()
        first = token = ahead[0] if ahead else int(logits.argmax())
        if not np.isfinite(logits[first]):
            raise ArithmeticError("the model's output is not a number, so its weights are damaged")
        if not self._accept(first):
            if first in self._end_tokens and not self.request.may_override_end(self.text):
                return FinishReason.STOPPED_EARLY
            token = self._accept_best_allowed(logits)
        self._tokens += 1
        if self._seen is not None:
            self._seen = np.append(self._seen, token)
        start, is_end = len(self._text), token in self._end_tokens
        self._text += b"" if is_end else self._model.piece(token)
        span = range(start, len(self._text))
        if token != first:
            self._overridden.append(span)
        if given is not None:
            margin = float(logits[token] - np.delete(logits, token).max())
            self._trace.append(Choice(token, span, margin))
        return FinishReason.STOP if is_end else token

    def close(self, finish_reason: FinishReason, detail: str = "") -> Completion:
        self._grammar.close()
        return Completion(
            finish_reason, self.text, self._tokens, self._overridden, self._trace, detail
        )

    def _accept(self, token: int) -> bool:
        # The checkpoint says what ends an answer. llama.cpp's own list differs both ways.
        if token in self._end_tokens:
            return self._grammar.accept(self._model.end_token)
        return not self._model.ends_grammar(token) and self._grammar.accept(token)

    def _accept_best_allowed(self, logits: NDArray[np.float32]) -> int:
        for size in (min(_SHORTLIST, len(logits)), len(logits)):
            allowed = self._grammar.allowed(np.argpartition(logits, -size)[-size:])
            for token in allowed[np.argsort(-logits[allowed], kind="stable")]:
                if self._accept(int(token)):
                    return int(token)
        raise ArithmeticError("the grammar allows no token here")
