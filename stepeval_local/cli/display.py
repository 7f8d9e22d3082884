"""Results as people read them."""

import os
import shutil
import sys
import textwrap
from collections.abc import Iterator, Sequence

import click

from stepeval_local._util.terminal import one_line, printable
from stepeval_local.records.result import Result
from stepeval_local.records.runs import Run

_VERDICTS = {"no_failure": ("no failure", "green"), "has_failure": ("has failure", "red")}


def verdict_line(result: Result) -> str:
    """The verdict, which case it is, and the first thing that is wrong."""
    name = f"row {result.run.row}" if result.id is None and result.run else result.id
    if result.error:
        detail = result.error.message
    else:
        detail = (
            result.critical_failures[0].failure if result.critical_failures else result.goal or ""
        )
    line = f"{one_line(name, 48)}: {detail}"
    # An error is worth a second line.
    return f"{_verdict(result, 12)} {one_line(line, 400 if result.error else _width() - 13)}"


def conclusion(run: Run) -> Iterator[str]:
    position = run.results[0].run if run.results else None
    yield verdict_in_full(run.results[0]) if position and position.rows == 1 else f"\n{run.summary}"
    if position and position.shard:
        yield f"This is shard {position.shard} only. Give all shards to `report`."
    if run.summary.judge:
        yield printable(f"Judged by {run.summary.judge}.")


def verdict_in_full(result: Result) -> str:
    parts = [_verdict(result)]
    if result.error:
        parts.append(paragraph(f"{result.error.kind}: {result.error.message}"))
        if result.error.raw:
            parts.append(paragraph(f"The model wrote: {one_line(result.error.raw, 600)}"))
    elif result.reasoning:
        parts.append(paragraph(result.reasoning))
    for number, failure in enumerate(result.critical_failures or [], 1):
        cited = [
            *_cited("reference", result.reference_steps or [], failure.L1_steps),
            *_cited("candidate", result.candidate_steps or [], failure.L2_steps),
        ]
        parts.append("\n".join([paragraph(failure.failure, f"Failure {number}: "), *cited]))
    parts += [paragraph(f"Left out: {one_line(each, 200)}.") for each in result.left_out]
    return "\n\n".join(parts) + "\n"


def paragraph(text: str, label: str = "") -> str:
    flat = printable(" ".join(text.split()))
    wrapped = textwrap.fill(
        flat, _width(), initial_indent=label, subsequent_indent=" " * len(label)
    )
    return wrapped or label


def _cited(side: str, steps: Sequence[str], numbers: Sequence[int]) -> list[str]:
    return [
        paragraph(one_line(steps[number - 1], 1000), f"  {side} {number}. ")
        for number in dict.fromkeys(numbers)
    ]


def _verdict(result: Result, width: int = 0) -> str:
    text, colour = _VERDICTS.get(result.verdict or "", ("error", "yellow"))
    text = text.upper().ljust(width)
    return click.style(text, fg=colour, bold=True) if _wants_colour() else text


def _wants_colour() -> bool:
    if not sys.stdout.isatty() or os.environ.get("NO_COLOR"):
        return False
    from rich.console import detect_legacy_windows

    return not detect_legacy_windows()  # That console would print the codes.


def _width() -> int:
    return max(40, min(shutil.get_terminal_size((120, 24)).columns, 120))
