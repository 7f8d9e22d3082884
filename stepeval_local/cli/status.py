"""Exit statuses."""

from collections.abc import Sequence
from enum import IntEnum
from typing import TYPE_CHECKING

from stepeval_local._util.terminal import log
from stepeval_local._util.units import counted

if TYPE_CHECKING:
    from stepeval_local.records.summary import Summary


class Status(IntEnum):
    DONE = 0
    COULD_NOT_RUN = 1
    INCOMPLETE = 3
    BELOW_THRESHOLD = 4
    INTERRUPTED = 130


def status_of(runs: Sequence["Summary"], fail_under: float | None = None) -> Status:
    """Each run must pass the threshold by itself, with errors and missing rows as failures."""
    for run in runs:
        if fail_under is not None and not run.reaches(fail_under):
            log.error(_why_below(run, fail_under))
            return Status.BELOW_THRESHOLD
    return Status.DONE if all(run.is_complete for run in runs) else Status.INCOMPLETE


def _why_below(run: "Summary", fail_under: float) -> str:
    if not run.size_known:
        return "A run of unknown size cannot pass --fail-under. Judge it with -o."
    if not run.cases:
        return "A run with no cases cannot pass --fail-under."
    # Rounded down, so that a rate just short of the threshold does not seem to reach it.
    rate = 1000 * run.no_failure // run.cases / 10
    reason = (
        f"{run.no_failure:,} of {counted(run.cases, 'case')} passed ({rate:g}%), "
        f"and --fail-under {fail_under:g} asks for {100 * fail_under:g}%."
    )
    if unjudged := run.cases - run.judged:
        return f"{reason} That counts {counted(unjudged, 'case')} with no verdict as failed."
    return reason
