"""Simulate how far an unfinished run's VPR is from the true rate. No model is needed."""

import heapq
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from random import Random
from statistics import fmean
from typing import NamedTuple

import click

from stepeval_local.records.result import JudgeInfo, Result
from stepeval_local.records.run_spec import RunPosition
from stepeval_local.render.formats import markdown_table
from stepeval_local.runs.unfinished import fair_sample, row_of

ROWS = 7000
STOPS = (10, 40, 60, 100, 200, 300, 400, 600, 1200)
_PASS_TOKENS, _FAILURE_TOKENS = 130, 300
_JUDGE = JudgeInfo("none", None, "none", "", "", 4096, "cpu", "")


class Answer(NamedTuple):
    record: Result
    tokens: float


@dataclass(frozen=True)
class Scenario:
    rate: float = 0.66
    sequences: int = 32  # Answers that are written at once.
    very_long: float = 0.01  # The share of answers that are failures of 1,000 to 4,000 tokens.
    candidates: int = 1
    shards: int = 1
    stop: str = "kill"

    def __str__(self) -> str:
        changed = [
            f"{name} {value}"
            for name, value in vars(self).items()
            if value != getattr(Scenario, name)
        ]
        return ", ".join(changed) or "default"

    def answers(self, random: Random, shard: int, count: int) -> list[Answer]:
        """Draw a shard's first answers, in judging order. A goal's candidates tend to agree."""
        answers: list[Answer] = []
        while len(answers) < count:
            goals_rate = random.betavariate(2 * self.rate, 2 * (1 - self.rate))
            order = len(answers) + self.candidates
            for _ in range(self.candidates):
                passes = random.random() < goals_rate
                typical = _PASS_TOKENS if passes else _FAILURE_TOKENS
                tokens = typical * random.lognormvariate(0, 0.35)
                if not passes and random.random() < self.very_long / (1 - self.rate):
                    tokens = random.uniform(1000, 4000)
                answers.append(Answer(_record(shard, len(answers), order, passes), tokens))
        return answers

    def typical_time(self, records: int) -> float:
        """Estimate when a shard has this many records, in units of one token's time."""
        tokens = self.rate * _PASS_TOKENS + (1 - self.rate) * _FAILURE_TOKENS
        return 1.1 * tokens * (records / self.sequences + 0.5)


@cache
def _record(shard: int, place: int, order: int, passes: bool) -> Result:
    row = Random(f"{shard} {place}").randrange(10**9)  # Only the rows' order matters.
    return Result(
        id=None,
        verdict="no_failure" if passes else "has_failure",
        goal=f"{shard} {order}",
        reference_steps=[],
        candidate_steps=[],
        run=RunPosition(name="plans", row=row, rows=ROWS, shard=str(shard), order=order),
        judge=_JUDGE,
    )


def finish_times(tokens: Sequence[float], sequences: int) -> list[float]:
    """Return when each answer ends. As in the engine, the next starts as soon as one has ended."""
    free_at, times = [0.0] * sequences, []
    for length in tokens:
        times.append(free_at[0] + length)
        heapq.heapreplace(free_at, times[-1])
    return times


def _as_they_finish(answers: Sequence[Answer], sequences: int) -> list[tuple[float, Result]]:
    times = finish_times([answer.tokens for answer in answers], sequences)
    timed = zip(times, (answer.record for answer in answers), strict=True)
    return sorted(timed, key=lambda pair: pair[0])


Files = Iterator[list[Result]]  # A shard's results file at each stop.


def _killed(scenario: Scenario, answers: list[Answer], stops: Sequence[int]) -> Files:
    records = [record for _, record in _as_they_finish(answers, scenario.sequences)]
    return (records[:stop] for stop in stops)


def _killed_by_clock(scenario: Scenario, answers: list[Answer], stops: Sequence[int]) -> Files:
    timed = _as_they_finish(answers, scenario.sequences)
    for end in map(scenario.typical_time, stops):
        yield [record for time, record in timed if time <= end]


def _killed_twice(scenario: Scenario, answers: list[Answer], stops: Sequence[int]) -> Files:
    firsts = _killed(scenario, answers, [stop * 2 // 3 for stop in stops])
    for stop, first in zip(stops, firsts, strict=True):
        done = set(map(id, first))
        rest = [a for a in answers[: stop + scenario.sequences] if id(a.record) not in done]
        [second] = _killed(scenario, rest, [stop - len(first)])
        yield sorted(first, key=row_of) + second


def _out_of_time(scenario: Scenario, answers: list[Answer], stops: Sequence[int]) -> Files:
    ends = finish_times([answer.tokens for answer in answers], scenario.sequences)
    starts = [end - answer.tokens for end, answer in zip(ends, answers, strict=True)]
    for limit in map(scenario.typical_time, stops):
        started = sum(start < limit for start in starts)
        whole_goals = answers[: started + -started % scenario.candidates]
        yield sorted((answer.record for answer in whole_goals), key=row_of)


_WAYS_TO_STOP = {
    "kill": _killed,
    "kill by the clock": _killed_by_clock,
    "kill, resume, kill": _killed_twice,
    "time limit": _out_of_time,
}


def errors_at_stops(
    scenario: Scenario,
    stops: Sequence[int],
    runs: int,
    choose: Callable[[list[Result], int], list[Result]] = fair_sample,
) -> list[list[float]]:
    """Return each estimate's error in points, for each stop. A stop counts a shard's records."""
    random, errors = Random(str(scenario)), [list[float]() for _ in stops]
    enough = max(stops) * 5 // 4 + 2 * scenario.sequences
    for _ in range(runs):
        shards = [
            _WAYS_TO_STOP[scenario.stop](scenario, scenario.answers(random, shard, enough), stops)
            for shard in range(scenario.shards)
        ]
        for found, files in zip(errors, zip(*shards, strict=True), strict=True):
            records = [record for file in files for record in file]
            if sample := choose(records, ROWS - len(records)):
                passes = sum(record.verdict == "no_failure" for record in sample)
                found.append(100 * (passes / len(sample) - scenario.rate))
    return errors


SCENARIOS = [
    *(Scenario(sequences=sequences) for sequences in (1, 4, 32, 128)),
    Scenario(rate=0.3),
    Scenario(rate=0.9, very_long=0.02),
    Scenario(candidates=4),
    Scenario(shards=3),
    Scenario(stop="kill, resume, kill"),
    *(
        Scenario(sequences=sequences, stop=stop)
        for stop in ("kill by the clock", "time limit")
        for sequences in (1, 32)
    ),
]


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--runs", default=600)
def main(runs: int) -> None:
    def cell(errors: list[float]) -> str:
        if len(errors) < runs / 20:  # A mean of so few would be mostly noise.
            return f"({len(errors) / runs:.0%})" if errors else "none"
        share = "" if len(errors) > 0.995 * runs else f" ({len(errors) / runs:.0%})"
        return f"{fmean(errors):+.1f}{share}"

    rows = ([str(each), *map(cell, errors_at_stops(each, STOPS, runs))] for each in SCENARIOS)
    print(markdown_table([["Records a shard", *map(str, STOPS)], *rows]))
    print("\nThe mean error in points. In brackets is the share of runs that gave an estimate.")
    print(f"The default is {Scenario()!r}.")


if __name__ == "__main__":
    main()
