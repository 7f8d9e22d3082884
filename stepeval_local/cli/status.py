"""Exit statuses."""

from collections.abc import Sequence
from enum import IntEnum
from typing import TYPE_CHECKING

from stepeval_local.terminal import log

if TYPE_CHECKING:
    from stepeval_local.scoring.summary import Summary


class Status(IntEnum):
    DONE = 0
    COULD_NOT_RUN = 1
    INCOMPLETE = 3
    BELOW_THRESHOLD = 4
    INTERRUPTED = 130


def status_of(runs: Sequence["Summary"], fail_under: float | None = None) -> Status:
    """Each run must pass the threshold by itself, with errors and missing rows as failures."""
    if fail_under is not None and not all(run.size_known for run in runs):
        log.error(
            "A run of unknown size cannot pass --fail-under. Judge with -o, which records it."
        )
        return Status.BELOW_THRESHOLD
    lowest = min(run.vpr_bounds[0] if run.vpr_bounds else 0 for run in runs)
    if fail_under is not None and lowest < fail_under:
        log.error("The VPR's lower bound, %.4f, is below --fail-under %g.", lowest, fail_under)
        return Status.BELOW_THRESHOLD
    return Status.DONE if all(run.is_complete for run in runs) else Status.INCOMPLETE
