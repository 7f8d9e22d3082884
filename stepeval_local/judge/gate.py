"""How a caller stops a job early and loses none of the work under way."""

from typing import Protocol


class Gate(Protocol):
    """The engine's thread calls it with a case's index."""

    def start(self, index: int) -> None: ...

    def admits(self, index: int) -> bool:
        """True for a case that has started. Once false for a case, it must stay so."""
