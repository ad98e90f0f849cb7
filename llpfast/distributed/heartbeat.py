"""Tasks that show the scheduler which workers are in use.

Calls to actors pass the scheduler by. It would count a fit as idle, and so close the cluster or retire its workers.
"""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

INTERVAL_SECONDS = 1.0
# Each task lasts several intervals, so they overlap; and all end soon after the driver does, however it ends.
OVERLAP = 4
# The driver's own work between two passes counts as use.
LINGER_SECONDS = 60.0


class Heartbeat:
    """Keeps a long-running task on each of `workers`. Without any, it asks for one, as an adaptive cluster needs."""

    def __init__(self, client: Any) -> None:
        self.client = client
        self.workers: Sequence[str] = ()
        self._until, self._running, self._lock = 0.0, False, threading.Lock()

    @contextmanager
    def working(self) -> Iterator[None]:
        with self._lock:
            self._until = math.inf
            if not self._running:
                self._running = True
                threading.Thread(target=self._run, name="llpfast-heartbeat", daemon=True).start()
        try:
            yield
        finally:
            self._until = time.monotonic() + LINGER_SECONDS

    def stop(self) -> None:
        self._until = 0.0

    def _run(self) -> None:
        recent: deque[list[Any]] = deque(maxlen=OVERLAP)  # Dask cancels a task whose future is dropped
        while True:
            with self._lock:
                self._running = time.monotonic() < self._until and self._submit(recent)
                if not self._running:
                    return
            time.sleep(INTERVAL_SECONDS)

    def _submit(self, recent: deque[list[Any]]) -> bool:
        submit = partial(self.client.submit, llpfast_in_use, OVERLAP * INTERVAL_SECONDS, pure=False)
        try:
            recent.append([submit(workers=[address]) for address in self.workers] or [submit()])
        except Exception:  # the client has closed, which the fit's next call reports
            return False
        return True


def llpfast_in_use(seconds: float) -> None:
    from distributed import secede

    logging.getLogger("distributed.worker.state_machine").addFilter(_is_worth_logging)
    secede()  # frees the thread for other tasks, and keeps the worker from being retired
    time.sleep(seconds)


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """A worker that closes warns of each task that it cuts short, but these lose nothing."""
    return llpfast_in_use.__name__ not in record.getMessage()
