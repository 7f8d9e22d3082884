"""Several files in one night."""

from pathlib import Path

import pytest
from support import KNOWN, ROWS, assert_known_answers, json_of, read_jsonl, run, write_jsonl

from stepeval_local import InputError, Judge, judge_dataset, report
from stepeval_local.runs.deadline import Deadline, seconds_in

pytestmark = pytest.mark.usefixtures("tiny")


@pytest.fixture
def asked(monkeypatch):
    """The cases of each call to a judge."""
    calls, original = [], Judge.evaluate_unordered
    monkeypatch.setattr(
        Judge,
        "evaluate_unordered",
        lambda self, cases, gate: calls.append(cases) or original(self, cases, gate),
    )
    return calls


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
    sampled = judge_dataset(write_jsonl("all.jsonl", ROWS), sample=2, dry_run=True).readings[0]
    assert {case.goal for _, case in sampled.cases} == set(goals[:2])


def test_a_time_limit_stops_at_a_whole_goal_and_the_same_command_goes_on():
    files = write_jsonl("a.jsonl", ROWS[::2]), write_jsonl("b.jsonl", ROWS[1::2])
    stopped = run("judge", *files, "-o", "out", "--time-limit", "0.01s", status=3)
    assert "The time is up" in stopped.stderr
    records = read_jsonl("out/a.jsonl") + read_jsonl("out/b.jsonl")
    [goal] = {record["goal"] for record in records}
    assert len(records) == sum(row["goal"] == goal for row in ROWS)
    run("judge", *files, "-o", "out", "--time-limit", "1h")
    assert_known_answers(read_jsonl("out/b.jsonl"), KNOWN[1::2])
    estimate = json_of("judge", *files, "--dry-run", "--time-limit", "0.001s")["estimate"]
    assert (estimate["goals"], estimate["margin"]) == (1, pytest.approx(0.445, abs=0.001))
    assert 0 < estimate["seconds"] < 3600


def test_a_run_that_its_time_limit_stopped_keeps_its_estimate(monkeypatch):
    def admits(self, index):
        return self._goals[index] in [*dict.fromkeys(self._goals)][:5]

    monkeypatch.setattr(Deadline, "admits", admits)
    rows = [ROWS[0] | {"goal": f"{ROWS[0]['goal']}{' ' * n}."} for n in range(8)]
    stopped = judge_dataset(write_jsonl("a.jsonl", rows), "out.jsonl", time_limit="1h").summary
    assert (stopped.missing, stopped.rated) == (3, 5)
    assert report("out.jsonl").overall == stopped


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
