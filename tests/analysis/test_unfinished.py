"""The VPR of a run that stopped early."""

import runpy
from dataclasses import replace
from random import Random
from statistics import fmean
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from support import JUDGE, ROOT, made_up, run, write_jsonl, write_results

from stepeval_local import InputError, Result, Study, compare, label, report, summarize
from stepeval_local.engine.kv_cache import KVCache
from stepeval_local.engine.lengths import AnswerLengths
from stepeval_local.engine.scheduler import Scheduler
from stepeval_local.engine.sequence import SequenceState
from stepeval_local.inputs.dataset import load_dataset
from stepeval_local.inputs.fields import Fields
from stepeval_local.records.run_spec import RunPosition
from stepeval_local.runs.selection import select

simulation = SimpleNamespace(**runpy.run_path(str(ROOT / "benchmarks" / "unfinished.py")))


def test_simulated_answers_end_when_the_schedulers_do():
    random = Random(0)
    tokens = [random.randint(2, 40) for _ in range(60)]
    scheduler = Scheduler(KVCache(Mock(block=1), 9000, 8), AnswerLengths(), 256, 16)
    scheduler.waiting.extend(SequenceState([n], 4096, n) for n in range(60))
    ends, step = [0] * 60, 0
    while scheduler.waiting or scheduler.running:
        step += 1
        for sequence, _ in scheduler.next_batch():
            sequence.tokens.append(0)
            if sequence.generated == tokens[sequence.work]:
                scheduler.remove(sequence)
                ends[sequence.work] = step
    assert ends == simulation.finish_times(tokens, 8)


@pytest.mark.parametrize(
    "options",
    [{"sequences": 4}, {}, {"shards": 2}, {"stop": "kill, resume, kill"}, {"stop": "time limit"}],
    ids=str,
)
def test_an_estimate_is_within_two_points_on_average_or_is_not_given(options):
    runs = 120
    errors = simulation.errors_at_stops(simulation.Scenario(**options), [10, 40, 100, 600], runs)
    for at_stop in errors:
        assert len(at_stop) < runs / 20 or abs(fmean(at_stop)) < 2
    assert len(errors[-1]) > runs / 4


def goals(orders, name="plans", shard=None, verdict="pass"):
    """Of a run of 1,000 rows, whose input order is the seeded order reversed."""
    top = 500 if shard == "2/2" else 1001
    return [
        made_up(
            verdict,
            f"goal {top - order}",
            name=name,
            metadata={"odd": order % 2},
            run=RunPosition(
                name=name,
                input_sha256=name,
                row=top - order,
                rows=1000,
                cases_sha256=name,
                shard=shard,
                order=order,
            ),
        )
        for order in orders
    ]


def killed(finished, ahead=(), **options):
    return goals([*range(1, finished + 1), *ahead], **options)


def stopped(finished, ahead=(), **options):
    return killed(finished, ahead, **options)[::-1]


@pytest.mark.parametrize(
    ("records", "rated"),
    [
        (killed(199), 0),
        (killed(200, [202]), 200),
        (stopped(5), 5),
        (stopped(4), 0),
        (stopped(20, [22]), 0),
        (goals([900], verdict="error") + stopped(20), 20),
        (goals(range(21, 1001)), 980),
        (goals(range(22, 1001)), 0),
        (killed(300, shard="1/2") + killed(99, shard="2/2"), 0),
        (killed(300, shard="1/2") + killed(100, shard="2/2"), 400),
        (stopped(20, shard="1/2") + killed(100, shard="2/2"), 20),
    ],
)
def test_which_verdicts_stand_for_the_run(records, rated):
    summary = report(records).overall
    assert (summary.rated, summary.vpr) == (rated, 1 if rated else None)
    assert summarize(records) == summary


def test_the_estimate_comes_from_the_goals_that_a_sample_would_pick():
    rows = [{"goal": f"g{n % 250}", "reference": "a", "candidate": f"b{n}"} for n in range(500)]
    dataset = load_dataset(write_jsonl("plans.jsonl", rows), Fields())
    spec, chosen, _ = select(dataset)
    results = [
        replace(
            Result.about(row.case, JUDGE),
            verdict="no_failure",
            critical_failures=[],
            run=spec.at(n, row.order),
        )
        for n, row in sorted(chosen.items(), key=lambda item: item[1].order)
    ]
    [found] = report(results[:421] + results[422:440]).runs
    assert found.rated_rows == select(dataset, 210).rows.keys()


def test_groups_and_comparisons_use_the_verdicts_behind_the_estimate():
    early = killed(200, verdict="fail") + goals(range(202, 240))
    groups = report(early, by="odd").groups
    assert [(each.summary.vpr, each.summary.rated) for each in groups] == [(0, 100), (0, 100)]
    found = compare(early, killed(1000, name="whole")).vpr
    assert (found.goals, found.difference) == (200, 1)


def test_runs_weigh_by_their_size_however_far_each_got():
    both = killed(1000, name="whole"), killed(200, verdict="fail")
    assert report(*both).overall.vpr == summarize(both[0] + both[1]).vpr == 0.5
    assert report(both[0], killed(20)).overall.vpr is None


def test_nothing_is_estimated_compared_or_drawn_too_early():
    early, whole = killed(40), killed(1000, name="whole")
    shown = run("report", write_results("a.jsonl", early), "--by", "odd", status=3).stdout
    assert "too early to estimate" in shown
    assert "100.0% |" not in shown
    for others in ([whole], [whole, killed(1000, name="third")]):
        with pytest.raises(InputError, match="too early to compare plans"):
            compare(early, *others)
    with pytest.raises(InputError, match="too early to draw cases from plans"):
        label(early, whole, output="labels.csv")


def test_records_in_no_known_order_give_a_rate_with_a_warning():
    summary = summarize([made_up("pass", row=1, rows=10)])
    assert (summary.vpr, summary.is_representative) == (1, False)
    assert "may not be typical" in str(summary)


def test_reused_verdicts_alone_give_no_estimate_and_a_study_remembers_a_kill():
    reused = [replace(each, run=replace(each.run, reused=True)) for each in stopped(20)]
    assert report(reused).overall.vpr is None
    assert report(Study.read(killed(20))).overall.vpr is None
