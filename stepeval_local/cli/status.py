"""Exit statuses."""

from collections.abc import Sequence
from enum import IntEnum
from typing import TYPE_CHECKING

from stepeval_local._util.terminal import log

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
            if run.size_known:
                lowest = (run.vpr_bounds or [0])[0]
                log.error(
                    "The VPR's lower bound, %.4f, is below --fail-under %g.", lowest, fail_under
                )
            else:
                log.error("A run of unknown size cannot pass --fail-under. Judge it with -o.")
            return Status.BELOW_THRESHOLD
    return Status.DONE if all(run.is_complete for run in runs) else Status.INCOMPLETE
