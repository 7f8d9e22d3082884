"""Notices and progress, on standard error."""

import logging
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

log = logging.getLogger("stepeval_local")

# Control codes, direction overrides and lone surrogates: all but a line break and a tab.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_FIRST_BATCH = 32  # Until this many have come, the time so far is mostly that of those under way.


def printable(text: str) -> str:
    """Spell out whatever a terminal would obey instead of showing."""
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def one_line(text: object, width: int = 80) -> str:
    line = printable(" ".join(str(text)[: 20 * width].split()))
    return line if len(line) <= width else f"{line[: width - 3]}..."


@contextmanager
def progress(
    title: str, total: int, *, show_count: bool = False
) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances a bar with an ETA. A log of a slow job gets a line a tenth."""
    from rich import progress as bars
    from rich.console import Console

    bar = bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn() if show_count else bars.TaskProgressColumn(),
        bars.TimeElapsedColumn(),
        bars.TextColumn("{task.fields[eta]}"),
        console=Console(stderr=True),
        disable=not sys.stderr.isatty(),
        redirect_stdout=sys.stdout.isatty(),
        refresh_per_second=2,
        transient=True,
    )
    task = bar.add_task(printable(title), total=total, eta="ETA after the first batch")
    start, done = time.monotonic(), 0

    def advance(amount: int) -> None:
        nonlocal done
        done += amount
        # From the whole run's pace: a batch finishes in bursts, which mislead a moving average.
        left = timedelta(seconds=round((time.monotonic() - start) * (total - done) / max(done, 1)))
        if done < min(_FIRST_BATCH, total // 2):
            bar.update(task, completed=done)
            return
        bar.update(task, completed=done, eta=f"ETA {left}")
        is_slow = time.monotonic() - start > 10
        if bar.disable and is_slow and 10 * done // total > 10 * (done - amount) // total:
            log.info("%s: %d%%, ETA %s", title, 100 * done // total, left)

    if bar.disable:
        yield advance
    else:
        with bar:
            yield advance
