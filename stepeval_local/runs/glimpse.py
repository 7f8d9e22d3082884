"""What the engine is doing, as a person who waits would put it."""

from collections.abc import Callable

from stepeval_local._util.progress import Glimpse
from stepeval_local.engine.request import Activity
from stepeval_local.protocol.partial import reasoning_so_far


def glimpse_of(ask: Callable[[], Activity], is_alone: bool) -> Glimpse:
    now = ask()
    if now.prefix_done < 1:
        once = f", which is kept for next time: {now.prefix_done:.0%}" if now.prefix_done else ""
        return Glimpse(phase=f"Reading the prompt{once}")
    if is_alone:
        return Glimpse(0, "Writing" if now.text else "Reading the case", reasoning_so_far(now.text))
    return Glimpse(now.under_way)
