"""Times `llama-server`, and searches for its fastest flags."""

import json
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any
from urllib.request import ProxyHandler, Request, build_opener

from measure import THREADS, Measurement, peak_bytes, print_ratios
from sides import prefix_text, requests_for
from workload import CELLS, Workload

from stepeval_local.native.model import Model

_DEFAULT_SLOTS = 4
Requests = list[dict[str, Any]]


@dataclass(frozen=True)
class Flags:
    slots: int = _DEFAULT_SLOTS
    text: str = ""  # If empty, the server runs with its defaults.

    def __str__(self) -> str:
        return (
            f"llama-server -np {self.slots} {self.text}" if self.text else "llama-server, defaults"
        )


class Server:
    def __init__(self, binary: Path, workload: Workload, cases: Path, generators: int = 1) -> None:
        self._binary, self._workload = binary, workload
        requests = requests_for(workload, cases)
        self._goals = [requests[at : at + generators] for at in range(0, len(requests), generators)]
        with closing(Model(workload.model.path)) as model:
            self._lengths = [len(model.tokenize(r["prompt"])) + r["max_tokens"] for r in requests]
        self._url = ""

    def candidates(self) -> list[Flags]:
        """List the flags to try, with a slot for each average case that our own KV cache holds.

        Each slot gets room for the longest case, so the server has more memory than we do.
        """
        slots = round(CELLS / fmean(self._lengths))
        in_fours = slots // 4 * 4 or 1  # Repacked weights take four rows at a time.
        return [
            Flags(slots, "--no-repack -kvu"),
            Flags(slots, "--no-repack -no-kvu"),
            Flags(slots, "--no-repack -no-kvu -fa off"),
            Flags(slots, "-no-kvu"),
            Flags(slots, "-no-kvu -fa off"),
            Flags(in_fours, "-no-kvu -fa off"),
            Flags(round(slots * 16 / 8.5), "--no-repack -no-kvu -ctk q8_0 -ctv q8_0"),
        ]

    def search(self) -> Flags:
        """Return the fastest flags. To save time, each trial uses a case cut to a quarter."""
        flags, prefix = list(dict.fromkeys(self.candidates())), prefix_text(self._workload)
        case = self._goals[0][0]
        own = case["prompt"][len(prefix) :]
        trial = case | {
            "prompt": prefix + own[-len(own) // 4 :],
            "max_tokens": case["max_tokens"] // 4,
        }
        trials = [self._measure(each, [[trial]] * each.slots) for each in flags]
        print_ratios(sorted(trials, key=lambda trial: trial.seconds_a_case))
        return min(zip(flags, trials, strict=True), key=lambda pair: pair[1].seconds_a_case)[0]

    def measure(self, flags: Flags) -> Measurement:
        """Time all goals, longest answers first. No user could do that, but slots idle least."""
        return self._measure(
            flags, sorted(self._goals, key=lambda g: -sum(r["max_tokens"] for r in g))
        )

    def _measure(self, flags: Flags, goals: list[Requests]) -> Measurement:
        """Time these goals. A free slot takes a whole goal, so that it can reuse its tokens."""
        waiting = iter(goals)

        def judge(slot: int) -> int:
            greedy = {"id_slot": slot, "temperature": 0, "top_k": 1}
            requests = (request | greedy for goal in waiting for request in goal)
            return sum(self._call("completion", each)["tokens_predicted"] for each in requests)

        with self._started(flags) as process, ThreadPoolExecutor(flags.slots) as clients:
            self._fill_slots(flags.slots)
            start = time.perf_counter()
            tokens = sum(clients.map(judge, range(flags.slots)))
            seconds = time.perf_counter() - start
            peak = peak_bytes(process.pid)
        return Measurement(str(flags), sum(map(len, goals)), seconds, peak, tokens)

    def _fill_slots(self, slots: int) -> None:
        prefix = {"prompt": prefix_text(self._workload), "max_tokens": 1, "id_slot": 0}
        self._call("completion", prefix)
        self._call("slots/0?action=save", {"filename": "prefix"})
        for slot in range(1, slots):
            self._call(f"slots/{slot}?action=restore", {"filename": "prefix"})

    @contextmanager
    def _started(self, flags: Flags) -> Iterator[subprocess.Popen[str]]:
        with socket.create_server(("127.0.0.1", 0)) as unused:
            port = unused.getsockname()[1]
        self._url = f"http://127.0.0.1:{port}"
        with tempfile.TemporaryDirectory() as folder:
            command = [self._binary, "-m", self._workload.model.path, "-t", THREADS, "--port", port]
            command += ["--slot-save-path", folder, "--offline"]
            if flags.text:
                room = flags.slots * (max(self._lengths) + 64)
                command += ["-np", flags.slots, "-c", room, "--cache-ram", 0, *flags.text.split()]
            quiet = subprocess.DEVNULL
            with subprocess.Popen(
                [*map(str, command)], stdout=quiet, stderr=quiet, text=True
            ) as process:
                try:
                    self._wait_until_ready(process)
                    yield process
                finally:
                    process.kill()

    def _wait_until_ready(self, process: subprocess.Popen[str]) -> None:
        for _ in range(1200):
            with suppress(OSError):
                self._call("health")
                return
            if process.poll() is not None:
                break
            time.sleep(0.25)
        raise RuntimeError(f"The server did not start: {process.args!r}")

    def _call(self, path: str, body: object = None) -> Any:
        data = None if body is None else json.dumps(body).encode()
        request = Request(f"{self._url}/{path}", data, {"Content-Type": "application/json"})
        with build_opener(ProxyHandler({})).open(request) as response:
            return json.load(response)
