"""Turns a case into the same token ids as the model card's code does."""

import re
import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import takewhile

from stepeval_local.protocol.case import Case
from stepeval_local.protocol.chat import ChatTemplate
from stepeval_local.protocol.prompt import Prompt

# This is inserted into any control marker in a case's text, so that the prompt is split only at
# the template's own markers. It is a lone surrogate, which a checked case never contains.
_BREAK = "\ud800"


@dataclass(frozen=True)
class TokenRules:
    """The settings that the checkpoint's tokenizer applies before it splits text into words."""

    added_tokens: Mapping[str, int]
    control_markers: frozenset[str]
    normalize_nfc: bool


class Encoder:
    def __init__(
        self,
        prompt: Prompt,
        chat: ChatTemplate,
        rules: TokenRules,
        tokenize_text: Callable[[str], list[int]],
    ) -> None:
        self._prompt = prompt
        self._chat = chat
        self._rules = rules
        self._tokenize_text = tokenize_text
        self._added = re.compile(f"({_any_of(frozenset(rules.added_tokens))})")
        self._marker_start = re.compile(f"(?={_any_of(rules.control_markers)}).", re.DOTALL)

    def encode(self, case: Case) -> list[int]:
        escaped = Case(
            self._escaped(case.goal),
            [self._escaped(step) for step in case.reference_steps],
            [self._escaped(step) for step in case.candidate_steps],
        )
        tokens = []
        pieces = self._added.split(self._chat.render(self._prompt.fill(escaped)))
        for index, piece in enumerate(pieces):
            if index % 2:
                tokens.append(self._rules.added_tokens[piece])
                continue
            text = piece.replace(_BREAK, "")
            if self._rules.normalize_nfc:
                text = unicodedata.normalize("NFC", text)
            tokens += self._tokenize_text(text)
        return tokens

    def prefix(self) -> list[int]:
        """Return the tokens that every prompt starts with, up to the first text from the case."""
        one, other = (self.encode(Case(text, [text], [text])) for text in ("a", "7"))
        same = takewhile(lambda pair: pair[0] == pair[1], zip(one, other, strict=False))
        return [token for token, _ in same]

    def _escaped(self, text: str) -> str:
        return self._marker_start.sub(lambda first: first[0] + _BREAK, text)


def _any_of(texts: frozenset[str]) -> str:
    longest_first = sorted(texts, key=lambda text: (-len(text), text))
    return "|".join(map(re.escape, longest_first)) or "(?!)"
