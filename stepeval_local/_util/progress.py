"""Shows progress on standard error: a bar in a terminal, or a line for every 10% in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING, NamedTuple

from stepeval_local._util.terminal import log, printable

if TYPE_CHECKING:
    from rich.console import RenderableType

_SECONDS_BEFORE_AN_ETA = 3
_LINES_OF_TEXT = 8


class Glimpse(NamedTuple):
    """A snapshot of the work that has started but not finished."""

    units: float = 0
    phase: str = ""  # If set, this text is shown instead of the bar.
    text: str = ""


class _Progress:
    def __init__(self, title: str, total: int, show_count: bool, glimpse: Callable[[], Glimpse]):
        self._title, self._total, self._show_count = printable(title), total, show_count
        self._glimpse = glimpse
        self._done = 0
        self._began = self._paced_from = time.monotonic()

    def advance(self, amount: int) -> None:
        self._done += amount
        is_new_tenth = 10 * self._done // self._total > 10 * (self._done - amount) // self._total
        if is_new_tenth and not sys.stderr.isatty() and time.monotonic() - self._began > 10:
            eta = self._eta(self._done + self._glimpse().units)
            log.info("%s: %d%% %s", self._title, 100 * self._done // self._total, eta)

    def __rich__(self) -> "RenderableType":
        from rich.console import Console, Group
        from rich.progress_bar import ProgressBar
        from rich.table import Table
        from rich.text import Text

        units, phase, text = self._glimpse()
        row, done = Table.grid(padding=(0, 1)), min(self._done + units, self._total)
        elapsed = str(timedelta(seconds=round(time.monotonic() - self._began)))
        if phase:
            self._paced_from = time.monotonic()
            row.add_row(Text(phase, "bold"), elapsed)
        else:
            count = (
                f"{self._done:,}/{self._total:,}"
                if self._show_count
                else f"{done / self._total:.0%}"
            )
            row.add_row(
                Text(self._title),
                ProgressBar(self._total, done, 30),
                count,
                elapsed,
                self._eta(done),
            )
        console = Console(stderr=True)
        lines = Text(printable(text[-4000:])).wrap(console, min(console.width, 120))
        last_lines = list(lines)[-_LINES_OF_TEXT:] if text else []
        return Group(row, *last_lines)

    def _eta(self, done: float) -> str:
        """Estimate the time left from the overall pace, since batches finish in bursts."""
        seconds = time.monotonic() - self._paced_from
        if not done or seconds < _SECONDS_BEFORE_AN_ETA:
            return ""
        return f"ETA {timedelta(seconds=round(seconds * max(0, self._total - done) / done))}"


@contextmanager
def progress(
    title: str, total: int, *, show_count: bool = False, glimpse: Callable[[], Glimpse] = Glimpse
) -> Iterator[Callable[[int], None]]:
    """Show progress, and yield a function that advances it. In a terminal, `glimpse` is polled."""
    shown = _Progress(title, max(total, 1), show_count, glimpse)
    if not sys.stderr.isatty():
        yield shown.advance
        return
    from rich.console import Console
    from rich.live import Live

    with Live(
        shown, console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()
    ):
        yield shown.advance
