"""The `doctor` command's checks of whether this machine can judge."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Check:
    name: str
    status: Literal["ok", "warning", "failed"]
    detail: str
    remedy: str | None = None
    cases_per_hour: int | None = None
