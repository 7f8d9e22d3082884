"""Builds the answer's grammar and schema, limited to the step numbers that one case has."""

import json
import re
from functools import cache, lru_cache
from importlib import resources

from jsonschema import Draft202012Validator


@lru_cache(maxsize=1024)
def grammar_for(reference_steps: int, candidate_steps: int, open_ended: bool = False) -> str:
    """Return the GBNF grammar for a case with these numbers of steps.

    `open_ended` is for an engine that stops at the answer's closing brace. It allows any text
    after the brace, so that a token which continues past it does not count as an override.
    """
    grammar = _read("answer.gbnf")
    if open_ended:
        grammar = _with_rule(grammar, "root", "ws ( fence ws )? answer .*")
    for side, steps in (("l1", reference_steps), ("l2", candidate_steps)):
        rule, body = (f"{side}-index", _one_to(steps)) if steps else (f"{side}-indices", '""')
        grammar = _with_rule(grammar, rule, body)
    return grammar


@lru_cache(maxsize=1024)
def validator_for(reference_steps: int, candidate_steps: int) -> Draft202012Validator:
    schema = json.loads(_read("answer.schema.json"))
    schema["$defs"]["l1_index"]["maximum"] = reference_steps
    schema["$defs"]["l2_index"]["maximum"] = candidate_steps
    return Draft202012Validator(schema)


def _with_rule(grammar: str, rule: str, body: str) -> str:
    return re.sub(rf"(?m)^{rule} +::= .*$", f"{rule} ::= {body}", grammar)


def _one_to(last: int) -> str:
    """Return a grammar rule that matches the numbers from 1 to `last`."""
    digits = str(last)
    options = ["[1-9]" + " [0-9]" * extra for extra in range(len(digits) - 1)]
    for place, digit in enumerate(map(int, digits)):
        lowest = 0 if place else 1
        if digit > lowest:
            rest = " [0-9]" * (len(digits) - place - 1)
            options.append(f'"{digits[:place]}" [{lowest}-{digit - 1}]{rest}')
    return " | ".join([*options, f'"{digits}"'])


@cache
def _read(name: str) -> str:
    return (resources.files("stepeval_local.grammars") / name).read_text(encoding="utf-8")
