"""Times a process, and prints the measurements as a table."""

import platform
import re
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from stepeval_local._util.units import GIB
from stepeval_local.engine.machine import default_threads
from stepeval_local.native.devices import devices
from stepeval_local.native.preflight import BINDINGS
from stepeval_local.render.formats import markdown_table

COMMAND = str(Path(sys.executable).with_name("stepeval-local"))
THREADS = default_threads()


@dataclass(frozen=True)
class Finished:
    seconds: float
    peak_bytes: int
    output: str


@dataclass(frozen=True)
class Measurement:
    side: str
    cases: int
    seconds: float
    peak_bytes: int
    answer_tokens: int

    @property
    def seconds_a_case(self) -> float:
        return self.seconds / self.cases


def run(*command: object, stdin: str = "", allowed: Sequence[int] = (0,)) -> Finished:
    """Run a command to its end, timed from its start."""
    start, pipe = time.perf_counter(), subprocess.PIPE
    with subprocess.Popen([*map(str, command)], stdin=pipe, stdout=pipe, text=True) as process:
        peak = 0

        def watch() -> None:
            nonlocal peak
            while process.returncode is None:
                peak = max(peak, peak_bytes(process.pid))
                time.sleep(0.1)

        threading.Thread(target=watch, daemon=True).start()
        output, _ = process.communicate(stdin)
    if process.returncode not in allowed:
        sys.exit(f"{command[0]} failed with status {process.returncode}.")
    return Finished(time.perf_counter() - start, peak, output)


def peak_bytes(pid: int) -> int:
    """Return a running process's peak memory, mapped weights included. Linux only.

    getrusage() would be wrong: it starts a child's count at its parent's.
    """
    with suppress(OSError):
        if found := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text()):
            return int(found[1]) * 1024
    return 0


def print_table(rows: Sequence[Sequence[object]]) -> None:
    hardware = ", ".join(device.description for device in devices())
    print(f"\n{hardware}, {THREADS} threads, {platform.system()}, {BINDINGS}\n")
    print(markdown_table([[str(cell) for cell in row] for row in rows]), flush=True)


def print_ratios(measurements: Sequence[Measurement]) -> None:
    """Print the measurements, each with its time as a ratio to the first one's."""
    header = ["Side", "Cases", "Tokens/case", "s/case", "Cases/hour", "Peak GiB", "Ratio"]
    rows = [
        [
            each.side,
            each.cases,
            round(each.answer_tokens / each.cases),
            f"{each.seconds_a_case:.2f}",
            f"{3600 / each.seconds_a_case:,.0f}",
            f"{each.peak_bytes / GIB:.2f}",
            f"{each.seconds_a_case / measurements[0].seconds_a_case:.2f}x",
        ]
        for each in measurements
    ]
    print_table([header, *rows])
