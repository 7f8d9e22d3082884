"""Python can do what the commands do, with the same protections."""

import inspect
from dataclasses import fields

import pytest
from support import (
    KNOWN,
    ROWS,
    TINY,
    assert_known_answers,
    read_jsonl,
    records_of,
    run,
    write_jsonl,
)

import stepeval_local
from stepeval_local import (
    InputError,
    Judge,
    compare,
    convert,
    judge_dataset,
    label,
    parse_steps,
    read_cases,
    report,
    summarize,
)
from stepeval_local.judge.options import JudgeOptions

pytestmark = pytest.mark.usefixtures("tiny")


def test_a_sample_is_judged_resumed_scored_and_compared():
    cases, seen = write_jsonl("cases.jsonl", ROWS), []
    sample = judge_dataset(cases, "out.jsonl", sample=2, max_tokens=150)
    whole = judge_dataset(cases, "out.jsonl", on_result=seen.append)
    assert_known_answers(whole)
    assert len(seen) == len(ROWS) - len(sample.results)
    assert whole.summary.vpr == report("out.jsonl").overall.vpr == 12 / 31
    assert report(whole, by="goal").to_dict()["groups"].keys() == {row["goal"] for row in ROWS}
    assert records_of("report", "out.jsonl")[0]["vpr_ci95"] == [*whole.summary.vpr_ci95]
    assert compare(sample, "out.jsonl").vpr.goals == 2


def test_a_dry_run_needs_no_model():
    found = judge_dataset(write_jsonl("a.jsonl", [*ROWS[:2], {}]), dry_run=True, model="./absent")
    assert (len(found.previews[0].cases), found.bad_rows[0].place) == (2, "line 3")


def test_a_repeated_row_is_refused_and_an_unfinished_run_stays_unfinished(judge):
    results = judge_dataset(write_jsonl("cases.jsonl", ROWS[:3]), "out.jsonl").results
    with pytest.raises(InputError, match="both hold row 1"):
        summarize(results + results[:1])
    again = list(
        judge.evaluate_many(read_cases(write_jsonl("part.jsonl", read_jsonl("out.jsonl")[:2])))
    )
    assert_known_answers(again, KNOWN[:2])
    assert (summarize(again).missing, summarize(again).reaches(1)) == (1, False)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: judge_dataset("cases.jsonl", "cases.jsonl"), "names the input"),
        (lambda: judge_dataset("cases.jsonl", shard="3/2"), "I/N"),
        (lambda: judge_dataset("cases.jsonl", sample=0), "at least one"),
        (lambda: judge_dataset("cases.jsonl", threads=0), "threads"),
        (lambda: judge_dataset("cases.jsonl", threads=1.5), "a whole number"),
        (lambda: judge_dataset(), "either FILE"),
        (lambda: convert(TINY, quant="q2"), "quant must be"),
        (lambda: report(), "no records"),
        (lambda: parse_steps(None), "is missing"),
    ],
)
def test_wrong_arguments_are_named(call, cause):
    write_jsonl("cases.jsonl", ROWS)
    with pytest.raises(InputError, match=cause):
        call()


def test_parse_steps():
    assert parse_steps("Sure!\n1. Boil.\n2. Pour.\n\nThen wait.") == [
        "Boil.",
        "Pour.",
        "Then wait.",
    ]


@pytest.mark.parametrize("function", [Judge, judge_dataset])
def test_signatures_spell_out_the_judges_options(function):
    parameters = inspect.signature(function).parameters
    assert {each.name: parameters[each.name].default for each in fields(JudgeOptions)} == vars(
        JudgeOptions()
    )
    assert all(each.kind != each.VAR_KEYWORD for each in parameters.values())


def test_what_the_functions_return_is_exported_and_prints_well():
    files = write_jsonl("a.jsonl", ROWS[:4]), write_jsonl("b.jsonl", ROWS[2:5])
    study = judge_dataset(files, "out")
    printed = {
        "VPR 50.0%": [study, study.runs[0], study.runs[0].summary],
        "HAS FAILURE\n": [study.results[2]],
        "Nothing is left": [judge_dataset(files, "out", dry_run=True)],
        "0 of 7 cases": [label(study, output="labels.csv")],
        run("report", "out").stdout.strip(): [report(study)],
        run("compare", "out").stdout.strip(): [compare("out")],
    }
    for text, values in printed.items():
        for value in values:
            assert getattr(stepeval_local, type(value).__name__) is type(value)
            assert text in str(value)
            assert len(repr(value)) < 100
