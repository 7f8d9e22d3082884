import json
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stepeval_local import Case
from stepeval_local.native.grammar import Grammar
from stepeval_local.native.model import Model
from stepeval_local.protocol.answer import InvalidAnswer, assess
from stepeval_local.protocol.grammar import grammar_for

LAYOUTS = [{}, {"separators": (",", ":")}, {"indent": 2}, {"indent": 4}, {"indent": "\t"}]
FENCES = ["{}", "```json\n{}\n```", "```\n{}\n```\n", "\n{}\n"]


@pytest.fixture(scope="module")
def model(ggufs):
    with closing(Model(ggufs["q8_0"])) as loaded:
        yield loaded


def accepts(model, text, reference=12, candidate=3):
    with closing(Grammar(model, grammar_for(reference, candidate))) as grammar:
        return all(map(grammar.accept, [*model.tokenize(text), model.end_token]))


def citing(reference, candidate):
    failure = f'{{"failure": "x", "L1_steps": [{reference}], "L2_steps": [{candidate}]}}'
    return f'{{"reasoning": "", "critical_failures": [{failure}]}}'


failures = st.tuples(st.text(), st.lists(st.integers(1, 12)), st.lists(st.integers(1, 3))).map(
    lambda parts: dict(zip(("failure", "L1_steps", "L2_steps"), parts, strict=True))
)


@given(
    st.text(),
    st.lists(failures, max_size=3),
    st.sampled_from(LAYOUTS),
    st.sampled_from(FENCES),
    st.booleans(),
)
def test_every_usual_layout_is_accepted(model, reasoning, failures, layout, fence, escaped):
    answer = {"reasoning": reasoning, "critical_failures": failures}
    text = fence.format(json.dumps(answer, ensure_ascii=escaped, **layout))
    assert accepts(model, text)
    read = assess(text.encode(), [], Case("g", ["s"] * 12, ["s"] * 3))
    assert (read.reasoning, len(read.critical_failures)) == (reasoning, len(failures))


@settings(max_examples=60)
@given(st.integers(0, 2**32), st.integers(1, 120), st.integers(0, 12))
def test_whatever_is_accepted_parses_and_passes_the_schema(model, seed, reference, candidate):
    random, text = np.random.default_rng(seed), b""
    pieces = [model.piece(token) for token in range(model.vocabulary_size)]
    pieces[model.end_token] = b" "
    usable = np.array([token for token, piece in enumerate(pieces) if piece and piece.isascii()])
    eagerness = np.array([30 if set(piece) & set(b'"\\{]') else 1 for piece in pieces])
    with closing(Grammar(model, grammar_for(reference, candidate))) as grammar:
        while True:
            allowed = grammar.allowed(usable)
            token = int(random.choice(allowed, p=eagerness[allowed] / eagerness[allowed].sum()))
            assert grammar.accept(token)
            if token == model.end_token:
                break
            text += pieces[token]
    case = Case("g", ["s"] * reference, ["s"] * candidate)
    try:
        cited = assess(text, [], case).critical_failures
    except InvalidAnswer as error:
        assert "not valid Unicode" in str(error)  # An escape can spell half of a pair.
    else:
        assert all(1 <= number <= candidate for failure in cited for number in failure.L2_steps)


@pytest.mark.parametrize("steps", [1, 9, 10, 19, 20, 101, 110, 237, 1000])
def test_exactly_the_cases_own_step_numbers_are_accepted(model, steps):
    tried = {*range(0, 25), *range(95, 125), 199, 200, 229, 230, 999, steps - 1, steps, steps + 1}
    accepted = {number for number in tried if accepts(model, citing(number, ""), steps)}
    assert accepted == {number for number in tried if 1 <= number <= steps}


def test_an_empty_candidate_cannot_be_cited(model):
    assert accepts(model, citing(1, ""), candidate=0)
    assert not accepts(model, citing(1, 1), candidate=0)


@pytest.mark.parametrize(
    "text",
    [
        '{"critical_failures": [], "reasoning": ""}',
        '{"reasoning": "", "critical_failures": [], "more": 1}',
        '{"reasoning": "a\nb", "critical_failures": []}',
        '{"reasoning": "\\x", "critical_failures": []}',
        '{"reasoning": "",' + " " * 41 + '"critical_failures": []}',
        '{"reasoning": "", "critical_failures": []',
        citing("01", ""),
        citing("1,", ""),
    ],
)
def test_other_shapes_are_refused(model, text):
    assert not accepts(model, text)


def test_a_grammar_that_does_not_parse_is_never_ignored(model):
    with pytest.raises(ValueError, match="does not parse"):
        Grammar(model, "root ::= (")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (citing(3, "").encode(), "maximum of 2"),
        (b'{"reasoning": "\xed\xa0\x80", "critical_failures": []}', "Unicode"),
        (b'{"reasoning": "\\ud800", "critical_failures": []}', "Unicode"),
        (b'{"reasoning": "\\"critical_failures\\": []', "before it gave a verdict"),
    ],
)
def test_the_parsed_answer_is_checked_again(text, cause):
    with pytest.raises(InvalidAnswer, match=cause):
        assess(text, [], Case("g", ["a", "b"], ["a"]))
