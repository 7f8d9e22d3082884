"""`--time-limit`: no new goal starts once the time is nearly up."""

import re
import time
from collections import deque
from collections.abc import Sequence
from statistics import fmean

from stepeval_local._util.errors import InputError
from stepeval_local.protocol.case import AnyCase, goal_key

_UNITS = {"d": 86_400, "h": 3600, "m": 60, "s": 1}
_PART = r"([0-9]+(?:\.[0-9]+)?) ?(d|h|m|s)(?:ays?|ours?|rs?|in(?:ute)?s?|ec(?:ond)?s?)? ?"


def seconds_in(limit: str | float) -> float:
    """From text such as 8h or 1h30m. A number is seconds."""
    seconds = 0.0 if isinstance(limit, str) else limit
    if isinstance(limit, str) and re.fullmatch(f"(?:{_PART})+", limit.lower()):
        seconds = sum(float(n) * _UNITS[unit] for n, unit in re.findall(_PART, limit.lower()))
    if not seconds > 0:
        raise InputError(f"Write a time limit with its unit, such as 8h or 1h30m, not {limit}.")
    return seconds


class Deadline:
    def __init__(self, cases: Sequence[AnyCase], end: float) -> None:
        """`end` is on the monotonic clock."""
        self._goals, self._end = [*map(goal_key, cases)], end
        self._started: dict[object, float] = {}
        self._lasted: deque[float] = deque(maxlen=32)
        self._margin = 0.0
        self._is_shut = False

    def start(self, index: int) -> None:
        self._started.setdefault(self._goals[index], time.monotonic())

    def finish(self, index: int) -> None:
        """The time is nearly up when a goal as long as the latest would end after it."""
        if started := self._started.get(self._goals[index]):
            self._lasted.append(time.monotonic() - started)
            self._margin = fmean(self._lasted)

    def admits(self, index: int) -> bool:
        # The first goal always starts, so that the same command again gets somewhere.
        self._is_shut |= bool(self._started) and time.monotonic() + self._margin >= self._end
        return not self._is_shut or self._goals[index] in self._started
