"""Parses and validates the model's answer."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass

from jsonschema import ValidationError

from stepeval_local.protocol.case import Case
from stepeval_local.protocol.grammar import validator_for
from stepeval_local.protocol.verdict import Failure

# Matches up to the character that shows whether the list of failures is empty. It cannot match
# inside a JSON string, where the key's closing quote would have a backslash before it.
_VERDICT = re.compile(rb'"critical_failures"\s*:\s*\[\s*(\S)')
_NOT_A_LIST = re.compile(rb'"critical_failures"\s*:\s*["{]')
_REASONING = re.compile(r'"reasoning"\s*:\s*"((?:[^"\\]|\\[^u]|\\u[0-9a-fA-F]{4})*+)')


class InvalidAnswer(Exception):
    pass


@dataclass(frozen=True)
class Assessment:
    reasoning: str
    critical_failures: list[Failure]


def verdict_offset(text: bytes) -> int | None:
    """Return the offset of the byte that gives the verdict, or None if it is not written yet."""
    found = _VERDICT.search(text)
    return found.start(1) if found else None


def keeps_verdict(text: bytes, wanted: bytes, written: bytes) -> bool:
    """Whether continuing `text` with `written` instead of `wanted` leaves the verdict unchanged."""
    return _first_in_list(text + written) == _first_in_list(text + wanted)


def assess(text: bytes, overrides: Iterable[tuple[range, bytes]], case: Case) -> Assessment:
    """Parse a finished answer.

    Each override is a span of `text` that the grammar forced, and what the model wanted there.
    """
    if verdict_offset(text) is None:
        raise InvalidAnswer("The model tried to stop before it gave a verdict.")
    for span, wanted in overrides:
        before, written = text[: span.start], text[span.start : span.stop]
        # The vocabulary may have no valid token that reaches as far as the one that was refused.
        came_true = _first_in_list(before + wanted) == _first_in_list(text)
        # Text or an object in place of the list may hold a failure, which must not become a pass.
        is_lost = _NOT_A_LIST.search(before + wanted) and _first_in_list(text) == b"]"
        if is_lost or not (came_true or keeps_verdict(before, wanted, written)):
            raise InvalidAnswer(
                "The model gave no clear verdict: it began critical_failures with neither a "
                "failure nor the end of the list."
            )
    try:
        braced = text[text.index(b"{") : text.rindex(b"}") + 1]
        # The last token may have added text after the object, which raw_decode ignores.
        answer, _ = json.JSONDecoder().raw_decode(braced.decode())
        json.dumps(answer, ensure_ascii=False).encode()  # Fails if an escape is a lone surrogate.
        validator_for(len(case.reference_steps), len(case.candidate_steps)).validate(answer)
    except UnicodeError as error:
        raise InvalidAnswer("The answer is not valid Unicode.") from error
    except ValueError as error:
        raise InvalidAnswer(f"The answer is not JSON: {error}.") from error
    except ValidationError as error:
        raise InvalidAnswer(
            f"The answer is invalid at {error.json_path}: {error.message}."
        ) from error
    failures = [Failure(**failure) for failure in answer["critical_failures"]]
    return Assessment(answer["reasoning"], failures)


def _first_in_list(text: bytes) -> bytes | None:
    found = _VERDICT.search(text)
    return found[1] if found else None


def reasoning_so_far(text: bytes) -> str:
    """Return the reasoning in an unfinished answer, without any half-written escape at its end."""
    found = _REASONING.search(text.decode(errors="ignore"))
    return str(json.loads(f'"{found[1]}"', strict=False)) if found else ""
