"""`--time-limit`: no new goal starts once the time is nearly up."""

import re
import time
from collections import deque
from collections.abc import Sequence
from statistics import fmean

from stepeval_local._util.errors import InputError
from stepeval_local.protocol.case import AnyCase, GoalKey, goal_key

_UNITS = {"d": 86_400, "h": 3600, "m": 60, "s": 1}
_PART = r"([0-9]+(?:\.[0-9]+)?) ?(d|h|m|s)(?:ays?|ours?|rs?|in(?:ute)?s?|ec(?:ond)?s?)? ?"


def now() -> float:
    """The wall clock. On macOS, the monotonic one stops while the machine sleeps."""
    return time.time()


def seconds_in(limit: str | float) -> float:
    """Read a limit such as 8h or 1h30m. A number is taken as seconds."""
    seconds = 0.0 if isinstance(limit, str) else limit
    if isinstance(limit, str) and re.fullmatch(f"(?:{_PART})+", limit.lower()):
        seconds = sum(float(n) * _UNITS[unit] for n, unit in re.findall(_PART, limit.lower()))
    if not seconds > 0:
        raise InputError(f"Write a time limit with its unit, such as 8h or 1h30m, not {limit}.")
    return seconds


class Deadline:
    """A gate for a Judge. Its time counts from when it is made."""

    def __init__(self, limit: str | float) -> None:
        self.seconds = seconds_in(limit)
        self._end = now() + self.seconds
        self._goals: list[GoalKey] = []
        self._started: dict[GoalKey, float] = {}
        self._lasted: deque[float] = deque(maxlen=32)
        self._margin = 0.0
        self._is_shut = False

    def watch(self, cases: Sequence[AnyCase]) -> None:
        """The other methods take indexes into these cases."""
        self._goals = [*map(goal_key, cases)]

    def start(self, index: int) -> None:
        self._started.setdefault(self._goals[index], now())

    def finish(self, index: int) -> None:
        """The time is nearly up when a goal as long as the latest would end after it."""
        if (started := self._started.get(self._goals[index])) is not None:
            self._lasted.append(now() - started)
            self._margin = fmean(self._lasted)

    def admits(self, index: int) -> bool:
        # The first goal always starts, so that the same command again gets somewhere.
        self._is_shut |= bool(self._started) and now() + self._margin >= self._end
        return not self._is_shut or self._goals[index] in self._started
