"""Cases and their results in a terminal."""

import os
import shutil
import sys
import textwrap

import click

from stepeval_local._util.terminal import one_line, printable
from stepeval_local.protocol.case import MAX_CHARACTERS, Case
from stepeval_local.records.result import Result
from stepeval_local.render.summary import runs_text
from stepeval_local.runs.study import Study

_VERDICTS = {"no_failure": ("no failure", "green"), "has_failure": ("has failure", "red")}


def _verdict_line(result: Result, run: str = "") -> str:
    """The verdict, which case it is, and the first thing that is wrong."""
    name = f"row {result.run.row}" if result.id is None and result.run else result.id
    if result.error:
        detail = result.error.message
    else:
        detail = (
            result.critical_failures[0].failure if result.critical_failures else result.goal or ""
        )
    line = f"{run}{one_line(name, 48)}: {detail}"
    # An error is worth a second line.
    return f"{_verdict(result, 12)} {one_line(line, 400 if result.error else _width() - 13)}"


def as_it_comes(result: Result, with_run: bool) -> str:
    """A line for a row of a dataset. A document, or a case that is alone, gets all its failures."""
    run = result.run
    if run and run.is_of_documents:
        name = f" {one_line(result.id, 200)}"
        if result.error and result.needs_review:
            return _review_lines(result, name, result.error.message)
        return _verdict_in_full(result, name) if result.critical_failures else _verdict_line(result)
    if run and run.rows == 1 and not with_run:
        return _verdict_in_full(result)
    return _verdict_line(result, f"{one_line(run.name, 32)} " if run and with_run else "")


def conclusion(study: Study) -> str:
    """One case has no rate worth giving."""
    spec = study.runs[0].spec
    is_one_case = len(study.runs) == 1 and spec.rows == 1 and not spec.is_of_documents
    return runs_text(study.runs, with_rates=False) if is_one_case else f"\n{study}"


def result_in_full(result: Result) -> str:
    return click.unstyle(_verdict_in_full(result)).rstrip()


def _review_lines(result: Result, name: str, message: str) -> str:
    """Spaces stay as they are, since they may be what changed."""
    indent = " " * 13
    lines = textwrap.wrap(printable(message), _width() - len(indent), break_on_hyphens=False)
    return f"\n{indent}".join([_verdict(result, 12) + name, *lines])


def _verdict_in_full(result: Result, name: str = "") -> str:
    parts = [_verdict(result, 12 if name else 0) + name]
    if result.error:
        parts.append(paragraph(f"{result.error.kind}: {result.error.message}"))
        if result.error.raw:
            parts.append(paragraph(f"The model wrote: {one_line(result.error.raw, 600)}"))
    elif result.reasoning:
        parts.append(paragraph(result.reasoning))
    for number, failure in enumerate(result.critical_failures or [], 1):
        cited = [
            paragraph(one_line(step.text, 1000), f"  {step.side} {step.number}. ")
            for step in result.cited_steps(failure)
        ]
        parts.append("\n".join([paragraph(failure.failure, f"Failure {number}: "), *cited]))
    if result.left_out and not name:
        parts.append(
            paragraph("; ".join(one_line(each, 200) for each in result.left_out), "Left out: ")
        )
    return "\n\n".join(parts) + "\n"


def paragraph(text: str, label: str = "") -> str:
    flat = printable(" ".join(text.split()))
    wrapped = textwrap.fill(
        flat, _width(), initial_indent=label, subsequent_indent=" " * len(label)
    )
    return wrapped or label


def case_in_full(case: Case, most: int = MAX_CHARACTERS) -> str:
    """With at most `most` characters of the goal and of each step."""
    lines = [paragraph(one_line(case.goal, most), "Goal: ")]
    for title, steps in (("Reference", case.reference_steps), ("Candidate", case.candidate_steps)):
        lines.append(f"\n{title}:{'' if steps else ' no steps'}")
        lines += (paragraph(one_line(step, most), f"{n:4}. ") for n, step in enumerate(steps, 1))
    return "\n".join(lines)


def _verdict(result: Result, width: int = 0) -> str:
    text, colour = _VERDICTS.get(result.verdict or "", ("error", "yellow"))
    if result.needs_review:
        text = "needs review"
    text = text.upper().ljust(width)
    return click.style(text, fg=colour, bold=True) if _wants_colour() else text


def _wants_colour() -> bool:
    if not sys.stdout.isatty() or os.environ.get("NO_COLOR"):
        return False
    from rich.console import detect_legacy_windows

    return not detect_legacy_windows()  # That console would print the codes.


def _width() -> int:
    return max(40, min(shutil.get_terminal_size((120, 24)).columns, 120))
