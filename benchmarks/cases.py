"""Builds the benchmarks' cases from public procedures, each with a length for its answer."""

import json
from collections import defaultdict
from pathlib import Path
from typing import Any

from workload import MAX_TOKENS, WORK, read_jsonl, test_data

from stepeval_local import Case, read_cases
from stepeval_local.protocol.case import goal_key

Goal = list[dict[str, Any]]  # Its cases.

EDITS = "original", "repeat-step", "swap-steps", "drop-step"
_SHORTEST_ANSWER = 80
_GOLDEN = 0.618034  # Its multiples spread evenly, however few are taken.


def goals(count: int, generators: int = 1) -> list[Goal]:
    """Pick goals evenly by size, so that a small set has the same mean length as a large one."""
    public = read_jsonl(test_data() / "data" / "cases.jsonl")
    distinct = {json.dumps([case["goal"], case["reference_steps"]]): case for case in public}
    by_size = sorted(distinct.values(), key=lambda case: len(json.dumps(case)))
    chosen = []
    for number in range(count):
        case = by_size[int((number + 0.5) / count * len(by_size))]
        steps, goal = case["candidate_steps"], f"{number}. {case['goal']}"
        # No two generators begin alike, so they share only the goal and the reference.
        candidates = (
            steps[turn:] + steps[:turn] + ["Tidy up."] * (turn >= len(steps))
            for turn in range(generators)
        )
        chosen.append([case | {"goal": goal, "candidate_steps": each} for each in candidates])
    chosen = [chosen[n] for n in sorted(range(count), key=lambda n: n * _GOLDEN % 1)]
    for number, case in enumerate(case for goal in chosen for case in goal):
        share = (0.5 + number * 2**0.5) % 1
        case["answer_tokens"] = round(_SHORTEST_ANSWER + share * (MAX_TOKENS - _SHORTEST_ANSWER))
    return chosen


def edited_cases() -> list[list[Case]]:
    """Return the public goals with four candidates: the reference itself, and three edits of it."""
    by_goal = defaultdict(list)
    for case in read_cases(test_data() / "data" / "cases.jsonl"):
        if isinstance(case, Case) and case.metadata["generator"] in EDITS:
            by_goal[goal_key(case)].append(case)
    return [cases for cases in by_goal.values() if len(cases) == len(EDITS)]


def write_cases(count: int, generators: int = 1) -> Path:
    path = WORK / f"cases-{count}-{generators}.jsonl"
    cases = (case for goal in goals(count // generators, generators) for case in goal)
    path.write_text("".join(f"{json.dumps(case)}\n" for case in cases), encoding="utf-8")
    return path
