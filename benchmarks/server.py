"""`llama-server` as a peer, and the search for its best flags."""

import json
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from statistics import fmean
from typing import Any
from urllib.request import ProxyHandler, Request, build_opener

from measure import THREADS, Measurement, peak_bytes, print_ratios
from sides import prefix_text, requests_for
from workload import ANSWER_TOKENS, Workload

from stepeval_local.native.model import Model

_DEFAULT_SLOTS = 4
Requests = list[dict[str, Any]]


@dataclass(frozen=True)
class Flags:
    slots: int = _DEFAULT_SLOTS
    text: str = ""  # None at all means the server's defaults.

    def __str__(self) -> str:
        return (
            f"llama-server -np {self.slots} {self.text}" if self.text else "llama-server, defaults"
        )


class Server:
    def __init__(self, binary: Path, workload: Workload, cases: Path) -> None:
        self._binary, self._workload = binary, workload
        self._requests = requests_for(workload, cases)
        model = Model(workload.model.path)
        self._lengths = [len(model.tokenize(r["prompt"])) + ANSWER_TOKENS for r in self._requests]
        model.close()
        self._url = ""

    def candidates(self) -> list[Flags]:
        """As many slots as our own pool holds cases of the mean length.

        Each slot then gets room for the longest case, which is more memory than we have.
        """
        slots = round(self._workload.cells / fmean(self._lengths))
        quantized = round(self._workload.cells / fmean(self._lengths) * 16 / 8.5)
        return [
            Flags(slots, "--no-repack -kvu"),
            Flags(slots, "--no-repack -no-kvu"),
            Flags(slots, "--no-repack -no-kvu -fa off"),
            Flags(slots, "--no-repack -kvu --cache-reuse 64"),
            Flags(slots, "-kvu"),
            Flags(slots, "-no-kvu"),
            Flags(slots, "-no-kvu -fa off"),
            Flags(slots // 4 * 4 or 1, "-no-kvu"),  # Repacked weights take four rows at a time.
            Flags(slots // 4 * 4 or 1, "-no-kvu -fa off"),
            Flags(quantized, "--no-repack -no-kvu -ctk q8_0 -ctv q8_0"),
        ]

    def search(self) -> Flags:
        """Every slot judges the same two cases, so all flags get the same work a case."""
        flags = list(dict.fromkeys(self.candidates()))
        trials = [self._measure(each, [self._requests[:2]] * each.slots) for each in flags]
        print_ratios(sorted(trials, key=lambda trial: trial.seconds_a_case))
        return min(zip(flags, trials, strict=True), key=lambda pair: pair[1].seconds_a_case)[0]

    def measure(self, flags: Flags) -> Measurement:
        """Each slot gets a run of neighbouring cases, so that it can reuse a goal's tokens."""
        count = len(self._requests)
        cuts = [count * slot // flags.slots for slot in range(flags.slots + 1)]
        return self._measure(flags, [self._requests[a:b] for a, b in pairwise(cuts)])

    def _measure(self, flags: Flags, shares: list[Requests]) -> Measurement:
        def judge(slot: int) -> int:
            greedy = {"id_slot": slot, "temperature": 0, "top_k": 1}
            return sum(
                self._call("completion", r | greedy)["tokens_predicted"] for r in shares[slot]
            )

        with self._started(flags) as process, ThreadPoolExecutor(flags.slots) as clients:
            self._fill_slots(flags.slots)
            start = time.perf_counter()
            tokens = sum(clients.map(judge, range(flags.slots)))
            seconds = time.perf_counter() - start
            peak = peak_bytes(process.pid)
        return Measurement(str(flags), sum(map(len, shares)), seconds, peak, tokens)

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
