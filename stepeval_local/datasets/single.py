"""One case, from a goal and two files of steps."""

import hashlib

from stepeval_local.datasets.cases import RowReader
from stepeval_local.datasets.dataset import Dataset, reading
from stepeval_local.datasets.fields import Fields
from stepeval_local.datasets.formats import decode
from stepeval_local.datasets.rows import Row

NamedBytes = tuple[str, bytes]


def single_case(goal: str | None, reference: NamedBytes, candidate: NamedBytes) -> Dataset:
    values = {"--goal": goal, "--reference": _text(*reference), "--candidate": _text(*candidate)}
    fields = Fields(*values)
    entry = RowReader(Row("the case", values), fields).entry()
    return Dataset("case", hashlib.sha256(ascii(values).encode()).hexdigest(), [entry], fields)


def _text(name: str, content: bytes) -> str:
    with reading(name):
        return decode(content)
