"""The engine's requests and their results."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple


class FinishReason(Enum):
    STOP = auto()  # The grammar is satisfied.
    STOPPED_EARLY = auto()  # The model chose an end token where that may not be overridden.
    LENGTH = auto()
    CONTEXT_FULL = auto()
    OUT_OF_MEMORY = auto()
    ERROR = auto()


class Choice(NamedTuple):
    token: int
    span: range  # Its bytes in the text.
    margin: float  # Its logit minus the best other one. Below zero, the model preferred another.


class Override(NamedTuple):
    """A token that the grammar put in place of the model's first choice."""

    span: range  # Its bytes in the text.
    wanted: bytes  # The model's first choice.


class Activity(NamedTuple):
    """What the engine is doing, for a progress display."""

    prefix_done: float  # From 0 to 1.
    under_way: float  # The sum of the unfinished answers' progress, each from 0 to 1.
    text: bytes  # The text so far of the oldest unfinished answer.


@dataclass(frozen=True)
class Completion:
    finish_reason: FinishReason
    text: bytes = b""
    tokens: Sequence[int] = ()
    overrides: Sequence[Override] = ()
    trace: Sequence[Choice] = ()
    detail: str = ""


@dataclass(frozen=True)
class Request:
    """One answer to generate. The engine's thread calls its functions, so none may block."""

    prompt: Sequence[int]
    grammar: str
    max_tokens: int
    repetition_penalty: float
    may_override_end: Callable[[bytes], bool]
    # Takes the text so far, a first choice that the grammar refuses, and a token that it allows.
    # Returns whether the two tokens mean the same. Such a token is preferred.
    means_the_same: Callable[[bytes, bytes, bytes], bool]
    deliver: Callable[[Completion], None]
    is_abandoned: Callable[[], bool]
    on_start: Callable[[], None] = lambda: None  # Called before each prefill batch of the request.
    # If given, the answer must begin with these tokens, and its completion has a trace.
    trace_from: Sequence[int] | None = None
