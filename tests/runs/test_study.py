"""Several files in one night."""

from pathlib import Path
from types import SimpleNamespace

import pytest
from support import KNOWN, ROWS, assert_known_answers, json_of, read_jsonl, run, write_jsonl

from stepeval_local import Case, InputError, judge_dataset, report
from stepeval_local.engine import memory
from stepeval_local.judge.options import JudgeOptions
from stepeval_local.runs import deadline
from stepeval_local.runs.deadline import Deadline, seconds_in
from stepeval_local.runs.speeds import remember_speed

pytestmark = pytest.mark.usefixtures("tiny")


def test_several_files_share_one_judge_and_each_distinct_case(asked):
    files = write_jsonl("a.jsonl", ROWS[::2] * 2), write_jsonl("b.jsonl", ROWS[::3])
    study = judge_dataset(files, "out", name=["meta/llama", "b"])
    assert [each.name for each in study.runs] == ["meta/llama", "b"]
    assert_known_answers(read_jsonl("out/meta-llama.jsonl"), KNOWN[::2] * 2)
    assert_known_answers(read_jsonl("out/b.jsonl"), KNOWN[::3])
    [cases] = asked
    assert len(cases) == len({row["id"] for row in ROWS[::2] + ROWS[::3]})
    goals = [*dict.fromkeys(case.goal for case in cases)]
    assert [case.goal for case in cases] == sorted((case.goal for case in cases), key=goals.index)
    sampled = judge_dataset(write_jsonl("all.jsonl", ROWS), sample=2, dry_run=True).previews[0]
    assert {case.goal for _, case in sampled.cases} == set(goals[:2])


def test_a_limit_that_has_passed_still_finishes_one_goal_and_the_same_command_goes_on():
    files = write_jsonl("a.jsonl", ROWS[::2]), write_jsonl("b.jsonl", ROWS[1::2])
    stopped = run("judge", *files, "-o", "out", "--time-limit", "0.01s", status=3)
    assert "The time is up" in stopped.stderr
    records = read_jsonl("out/a.jsonl") + read_jsonl("out/b.jsonl")
    [goal] = {record["goal"] for record in records}
    assert len(records) == sum(row["goal"] == goal for row in ROWS)
    run("judge", *files, "-o", "out", "--time-limit", "1h")
    assert_known_answers(read_jsonl("out/b.jsonl"), KNOWN[1::2])


def test_a_run_that_its_time_limit_stopped_keeps_its_estimate(monkeypatch):
    """The clock gains a minute whenever a goal starts, so the fifth uses up the limit."""
    started, start = set(), Deadline.start
    monkeypatch.setattr(Deadline, "start", lambda d, index: (started.add(index), start(d, index)))
    monkeypatch.setattr(deadline, "now", lambda: 60 * len(started))
    monkeypatch.setattr(memory, "batch_limits", lambda _: (1, 256))
    rows = [ROWS[0] | {"goal": f"{ROWS[0]['goal']}{' ' * n}."} for n in range(8)]
    cases = write_jsonl("a.jsonl", rows)
    first_seven = {
        case.goal for case in judge_dataset(cases, sample=7, dry_run=True).previews[0].to_judge
    }
    # Another run has the verdict of the last goal, which is no part of the random start.
    judge_dataset(
        write_jsonl("b.jsonl", [r for r in rows if r["goal"] not in first_seven]), "b.out.jsonl"
    )
    stopped = judge_dataset(cases, "out.jsonl", time_limit="5m").summary
    assert (stopped.missing, stopped.judged, stopped.rated) == (2, 6, 5)
    assert report("out.jsonl").overall == stopped


def test_no_goal_starts_that_would_probably_end_after_the_limit(monkeypatch):
    clock = SimpleNamespace(seconds=0)
    monkeypatch.setattr(deadline, "now", lambda: clock.seconds)
    gate = Deadline("100s")
    gate.watch([Case(goal, ["a"], [plan]) for goal, plan in ["Ax", "Bx", "By", "Cx"]])
    gate.start(0)
    clock.seconds = 30
    gate.finish(0)
    clock.seconds = 69
    assert gate.admits(1)
    gate.start(1)
    clock.seconds = 70
    assert [gate.admits(2), gate.admits(3)] == [True, False]  # Goal B is finished whole.
    clock.seconds = 0
    assert not gate.admits(3)


def test_the_dry_run_estimates_what_is_left_from_the_measured_speed():
    rows = [ROWS[0] | {"goal": f"Goal {n}"} for n in range(8)]
    judged = judge_dataset(write_jsonl("a.jsonl", rows[:4]), "out.jsonl", max_tokens=20)
    remember_speed(JudgeOptions(), judged.results, seconds=40)
    options = ["--dry-run", "--max-tokens", 20, "--time-limit", "25s"]
    found = json_of("judge", write_jsonl("a.jsonl", rows), "-o", "out.jsonl", *options)
    assert found["to_judge"] == 4
    assert found["estimate"] == {
        "seconds": pytest.approx(40),
        "measured_on_cases": 4,
        "goals": 6,
        "all_goals": 8,
        "margin": pytest.approx(0.312, abs=0.001),
    }


@pytest.mark.parametrize(
    ("text", "seconds"), [("8h", 28_800), ("1h30m", 5400), ("1.5 hours", 5400), ("90 min", 5400)]
)
def test_time_limits(text, seconds):
    assert seconds_in(text) == seconds


@pytest.mark.parametrize(
    ("files", "options", "cause"),
    [
        (["a.jsonl"], {"output": "o.jsonl", "time_limit": "8"}, "with its unit"),
        (["a.jsonl"], {"time_limit": "8h"}, "needs -o"),
        (["a.jsonl", "b.jsonl"], {"output": "o.jsonl"}, "names a folder"),
        (["a.jsonl", "b.jsonl"], {"output": "."}, "names the input"),
        (["a.jsonl", "b.jsonl"], {"name": "x"}, "once for each"),
        (["a.jsonl", "a.jsonl"], {}, "a name of its own"),
    ],
)
def test_a_study_that_cannot_work_is_refused(files, options, cause):
    for file in files:
        write_jsonl(file, ROWS[:1])
    with pytest.raises(InputError, match=cause):
        judge_dataset(files, **options)
    assert not Path("o.jsonl").exists()
