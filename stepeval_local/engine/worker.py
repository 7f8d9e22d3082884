"""The thread that owns llama.cpp. Callers on any thread hand it requests and share its batches."""

import threading
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future

from stepeval_local.engine.batcher import Batcher, Setup
from stepeval_local.engine.request import Request
from stepeval_local.native.context import StopFlag


class Worker:
    """The engine's thread. It owns `setup.model`, and frees it when closed."""

    def __init__(self, setup: Setup) -> None:
        # Completes when the thread ends. If the thread crashed, it holds the exception.
        self.ended: Future[None] = Future()
        self._setup = setup
        self._stop = StopFlag()
        self._batcher = Batcher(setup, self._stop)
        self.activity = self._batcher.activity
        self._sources: deque[Iterator[Request]] = deque()
        self._woken = threading.Event()
        self._is_closing = False
        self._thread = threading.Thread(target=self._run, name="stepeval-engine", daemon=True)
        self._thread.start()

    def submit(self, requests: Iterator[Request]) -> None:
        """Queue requests. The thread reads the iterator as room comes free, so it must not block.

        Because nothing waits on the caller, one iterator's batches are the same in every run.
        """
        self._sources.append(requests)
        self._woken.set()

    def close(self) -> None:
        self._is_closing = True
        self._stop.set()
        self._woken.set()
        if threading.current_thread() is not self._thread:
            self._thread.join()

    def _run(self) -> None:
        batcher = self._batcher
        try:
            while not self._is_closing:
                self._draw(batcher)
                if batcher.answers:
                    batcher.step()
                else:
                    self._woken.wait()
                    self._woken.clear()
            self.ended.set_result(None)
        except BaseException as error:
            self.ended.set_exception(error)
        finally:
            self._sources.clear()
            batcher.close()
            self._setup.model.close()

    def _draw(self, batcher: Batcher) -> None:
        """Take from each source in turn, so that a long job does not keep a short one waiting."""
        wanted = self._setup.plan.max_sequences + 1  # The scheduler also looks at the next in line.
        while self._sources and len(batcher.answers) < wanted and not self._is_closing:
            source = self._sources.popleft()
            if request := next(source, None):
                self._sources.append(source)
                batcher.add(request)
