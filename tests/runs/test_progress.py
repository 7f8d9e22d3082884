"""What a person sees while waiting."""

import json

from hypothesis import given
from hypothesis import strategies as st
from rich.console import Console
from support import CASES

from stepeval_local._util import progress
from stepeval_local.native.context import Context
from stepeval_local.protocol.answer import reasoning_so_far
from stepeval_local.runs.evaluation import glimpse_of


@given(st.text(st.characters(max_codepoint=0xD000)), st.booleans(), st.integers(0, 80))
def test_any_start_of_an_answer_gives_a_start_of_its_reasoning(reasoning, is_ascii, cut):
    answer = json.dumps({"reasoning": reasoning, "critical_failures": []}, ensure_ascii=is_ascii)
    assert reasoning.startswith(reasoning_so_far(answer.encode()[:cut]))
    assert reasoning_so_far(answer.encode()) == reasoning


def glimpses(judge, monkeypatch, cases):
    seen, run = [], Context.run

    def look(context, spans):
        seen.append(glimpse_of(judge.activity, is_alone=len(cases) == 1))
        return run(context, spans)

    monkeypatch.setattr(Context, "run", look)
    list(judge.evaluate_many(cases))
    return seen


def test_one_case_shows_its_phases_and_its_reasoning(judge, monkeypatch):
    seen = glimpses(judge, monkeypatch, CASES[2:3])
    phases = list(dict.fromkeys(each.phase for each in seen))
    assert phases == ["Reading the prompt", "Reading the case", "Writing"]
    texts = list(dict.fromkeys(each.text for each in seen))
    assert (len(texts) > 3, texts[-1]) == (True, "A step is missing.")


def test_many_cases_have_an_eta_before_any_has_finished(judge, monkeypatch):
    early = glimpses(judge, monkeypatch, CASES)[5]
    monkeypatch.setattr(progress, "_SECONDS_BEFORE_AN_ETA", 0)
    with (console := Console(width=100)).capture() as shown:
        console.print(
            progress._Progress("Judging", 31, True, lambda: early._replace(text="[red]\x1b"))
        )
    assert 0 < early.units < 31
    for part in ("0/31", "ETA 0:00:", r"[red]\x1b"):
        assert part in shown.get()
