"""Reading the model's text as an assessment, or refusing to."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass

from jsonschema import ValidationError

from stepeval_local.protocol.case import Case
from stepeval_local.protocol.grammar import validator_for
from stepeval_local.protocol.verdict import Failure

# Up to the character that shows whether the list is empty. No string can spell this: inside
# one, the key's closing quote would have a backslash before it.
_VERDICT = re.compile(rb'"critical_failures"\s*:\s*\[\s*([\]{])')


class InvalidAnswer(Exception):
    pass


@dataclass(frozen=True)
class Assessment:
    reasoning: str
    critical_failures: list[Failure]


def verdict_offset(text: bytes) -> int | None:
    """Where the answer shows whether its list of failures is empty, if it has come that far."""
    found = _VERDICT.search(text)
    return found.start(1) if found else None


def assess(text: bytes, overridden: Iterable[range], case: Case) -> Assessment:
    """Parse a finished answer. `overridden` holds the spans of bytes that the grammar chose."""
    verdict = verdict_offset(text)
    if verdict is None:
        raise InvalidAnswer("The model tried to stop before it gave a verdict.")
    if any(verdict in span for span in overridden):
        raise InvalidAnswer(
            "The model left the answer's format where it should have given its verdict, "
            "so the verdict would have been the grammar's."
        )
    try:
        answer = json.loads(text[text.index(b"{") : text.rindex(b"}") + 1].decode())
        json.dumps(answer, ensure_ascii=False).encode()  # An escape can spell a lone surrogate.
        validator_for(len(case.reference_steps), len(case.candidate_steps)).validate(answer)
    except UnicodeError as error:
        raise InvalidAnswer("The answer is not valid Unicode.") from error
    except ValueError as error:
        raise InvalidAnswer(f"The answer is not JSON: {error}.") from error
    except ValidationError as error:
        raise InvalidAnswer(f"At {error.json_path} of the answer, {error.message}.") from error
    failures = [Failure(**failure) for failure in answer["critical_failures"]]
    return Assessment(answer["reasoning"], failures)
