"""One case, from its three parts."""

from typing import Any

from stepeval_local.datasets.cases import Entry, RowReader
from stepeval_local.datasets.fields import Fields
from stepeval_local.datasets.rows import Row

FIELDS = Fields("goal", "reference", "candidate")


def case_from_values(goal: Any, reference: Any, candidate: Any, place: str = "the case") -> Entry:
    """Steps may be written in any way that a file's cell may."""
    values = {"goal": goal, "reference": reference, "candidate": candidate}
    return RowReader(Row(place, values), FIELDS).entry()
