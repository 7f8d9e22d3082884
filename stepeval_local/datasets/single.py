"""One case, from its three parts."""

import hashlib
from typing import Any

from stepeval_local._util.files import Source
from stepeval_local.datasets.cases import Entry, RowReader
from stepeval_local.datasets.dataset import Dataset, read_bytes, reading
from stepeval_local.datasets.fields import Fields
from stepeval_local.datasets.formats import decode
from stepeval_local.datasets.rows import Row

_FIELDS = Fields("goal", "reference", "candidate")


def case_from_values(goal: Any, reference: Any, candidate: Any) -> Entry:
    """Steps may be written in any way that a file's cell may."""
    values = {"goal": goal, "reference": reference, "candidate": candidate}
    return RowReader(Row("the case", values), _FIELDS).entry()


def case_from_files(goal: str | None, reference: Source, candidate: Source) -> Dataset:
    values = goal, _text(reference), _text(candidate)
    digest = hashlib.sha256(ascii(values).encode()).hexdigest()
    return Dataset("case", digest, [case_from_values(*values)], _FIELDS)


def _text(path: Source) -> str:
    with reading(path):
        return decode(read_bytes(path))
