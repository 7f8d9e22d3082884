"""`judge --dry-run`: how the input was understood."""

import json
from collections.abc import Collection, Iterator, Sequence
from dataclasses import asdict
from operator import itemgetter
from typing import Any

from stepeval_local.cli.display import paragraph
from stepeval_local.cli.status import Status
from stepeval_local.datasets.dataset import Dataset
from stepeval_local.protocol.case import BadCase, Case, case_key, size_problem
from stepeval_local.terminal import counted, one_line, printable

Placed = tuple[str, Case]
_MOST_LISTED = 20


def show_dry_run(dataset: Dataset, rows: Collection[int], as_json: bool) -> Status:
    good: list[Placed] = []
    bad = []
    for entry in (dataset.entries[index] for index in rows):
        case = entry.case
        if problem := case.problem if isinstance(case, BadCase) else size_problem(case):
            bad.append({"place": entry.place, "problem": problem})
        elif isinstance(case, Case):
            good.append((entry.place, case))
    found = {
        "rows": len(rows),
        "distinct_cases": len({case_key(case) for _, case in good}),
        "fields": {role: path for role, path in asdict(dataset.fields).items() if path},
        "first_case": asdict(good[0][1]) if good else None,
        "steps": {side: _extremes(good, side) for side in ("reference", "candidate") if good},
        "left_out": [
            {"place": place, "id": case.id, "left_out": [*map(asdict, case.left_out)]}
            for place, case in good
            if case.left_out
        ],
        "bad_rows": bad,
    }
    if as_json:
        print(json.dumps(found, default=str))
    else:
        print(printable("\n".join([*dataset.notes(), *_describe(found, good)])))
    return Status.INCOMPLETE if bad else Status.DONE


def _extremes(cases: Sequence[Placed], side: str) -> dict[str, dict[str, Any]]:
    counts = [(len(getattr(case, f"{side}_steps")), place) for place, case in cases]
    ends = {"fewest": min(counts, key=itemgetter(0)), "most": max(counts, key=itemgetter(0))}
    return {name: {"steps": steps, "place": place} for name, (steps, place) in ends.items()}


def _describe(found: dict[str, Any], good: Sequence[Placed]) -> Iterator[str]:
    distinct = counted(found["distinct_cases"], "distinct case")
    yield f"A run would cover {counted(found['rows'], 'row')} and judge {distinct}."
    for place, case in good[:1]:
        yield f"\nThe first case ({place}{'' if case.id is None else f', id {one_line(case.id)}'}):"
        yield paragraph(one_line(case.goal, 600), "  Goal: ")
        for title, steps in (
            ("Reference", case.reference_steps),
            ("Candidate", case.candidate_steps),
        ):
            yield f"  {title}:{'' if steps else ' no steps'}"
            yield from (paragraph(one_line(s, 600), f"{n:6}. ") for n, s in enumerate(steps, 1))
    yield ""
    for side, extremes in found["steps"].items():
        ends = (f"{name} {end['steps']} ({end['place']})" for name, end in extremes.items())
        yield f"Steps in a {side}: {', '.join(ends)}."
    trimmed = [(place, case) for place, case in good if case.left_out]
    yield from ["What came off:"] if trimmed else []
    for place, case in trimmed[:_MOST_LISTED]:
        yield paragraph("; ".join(one_line(each, 200) for each in case.left_out), f"  {place}: ")
    if trimmed[_MOST_LISTED:]:
        yield f"  ... and in {len(trimmed) - _MOST_LISTED:,} more. --json lists them all."
    yield f"{counted(len(found['bad_rows']), 'bad row')}{':' if found['bad_rows'] else '.'}"
    yield from (f"  {row['place']}: {row['problem']}" for row in found["bad_rows"])
