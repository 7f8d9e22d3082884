"""Measure how far each quantization moves a real model's verdicts from BF16's.

The results stay in the benchmarks' folder, so the same command resumes.
"""

import json
from typing import Any

import click
from cases import EDITS, edited_cases
from measure import print_table
from workload import REAL_MODEL, WORK

from stepeval_local import Study, compare, judge_dataset

_LONGEST_ANSWER = 700  # Longer answers are loops.
_FILES = {
    "BF16": ("bf16", False),
    "Q8_0": ("q8_0", False),
    "Q4_K_M, calibrated": ("q4_k_m", True),
    "Q4_K_M, not calibrated": ("q4_k_m", False),
}


def passes_by_edit(study: Study) -> list[int]:
    passed = [result.metadata["generator"] for result in study if result.verdict == "no_failure"]
    return [passed.count(edit) for edit in EDITS]


def against(base: Study, study: Study) -> list[str]:
    found = compare(base.results, study.results)
    assert found.vpr and found.agreement
    low, high = (f"{100 * end:+.1f}" for end in found.vpr.ci95)
    difference = f"{100 * found.vpr.difference:+.1f} ({low} to {high})"
    return [difference, f"{found.agreement.agreement:.1%}", f"{found.agreement.kappa or 0:.2f}"]


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--model", default=REAL_MODEL)
def main(model: str) -> None:
    folder = WORK / f"verdicts-{model.rpartition('/')[2]}"
    folder.mkdir(parents=True, exist_ok=True)
    cases, fields = folder / "cases.jsonl", ("id", "goal", "reference_steps", "candidate_steps")
    rows = (
        {**case.metadata, **{field: getattr(case, field) for field in fields}}
        for goal in edited_cases()
        for case in goal
    )
    cases.write_text("".join(f"{json.dumps(row)}\n" for row in rows), encoding="utf-8")
    options: dict[str, Any] = {"model": model, "prompt": "generic", "max_tokens": _LONGEST_ANSWER}
    studies = {
        name: judge_dataset(
            cases, folder / f"{name}.jsonl", quant=quant, calibration=calibration, **options
        )
        for name, (quant, calibration) in _FILES.items()
    }
    header = ["File", "Verdicts", "VPR", "Points from BF16", "Agreement", "Kappa"]
    table: list[list[object]] = [[*header, "Same", "Repeated", "Swapped", "Dropped"]]
    for name, study in studies.items():
        compared = [""] * 3 if name == "BF16" else against(studies["BF16"], study)
        summary = study.summary
        table.append(
            [name, summary.judged, f"{summary.vpr:.1%}", *compared, *passes_by_edit(study)]
        )
    print_table(table)


if __name__ == "__main__":
    main()
