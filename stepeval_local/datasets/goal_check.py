"""Whether a generation answers the goal of the reference that its id leads to."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from stepeval_local._util import dotted
from stepeval_local.datasets.rows import Row

_PROBED_ROWS = 20


class GoalCheck:
    """A `prompt` may hold the goal among other words, and a `task` may be no goal at all."""

    def __init__(
        self, rows: Sequence[Row], names: Sequence[str], goal_path: str, goals: Iterable[object]
    ) -> None:
        self._goals = set(map(_words, goals)) - {""}
        self._exact = [goal_path, *(name for name in names if _words(name) == " goal ")]
        probes = rows[:_PROBED_ROWS]
        self._loose = [name for name in names if any(self._holds_goal(r, name) for r in probes)]

    def other_goal(self, row: Row, goal: object) -> str | None:
        """The row's own goal, if it is not this one."""
        wanted = _words(goal)
        for path in dict.fromkeys([*self._exact, *self._loose]):
            own = _words(written := dotted.pick(row.named, path))
            is_inside = wanted in own and own not in self._goals
            if own not in ("", wanted) and (_words(path) == " goal " or not is_inside):
                return str(written)
        return None

    def _holds_goal(self, row: Row, name: str) -> bool:
        own = _words(row.named.get(name))
        return any(goal in own for goal in self._goals)


def _words(text: object) -> str:
    """Letter case, spacing and punctuation aside, with a space at each end to match whole words."""
    plain = unicodedata.normalize("NFKC", text).casefold() if isinstance(text, str) else ""
    return f" {' '.join(words)} " if (words := re.findall(r"[^\W\u3040-\u9fff]+|\w", plain)) else ""
