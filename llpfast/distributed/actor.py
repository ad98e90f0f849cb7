"""The workers' side: an actor that keeps one share of the rows, and passes jobs down a tree and results up.

Actors rather than tasks, because a fit makes thousands of short passes over data that never moves, and a task's
round trip through the scheduler costs more than many of those passes.
"""

import asyncio
import pickle
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from llpfast.core.data import Keyed

Merge = Callable[[Iterable[Any]], Any]

# How long an actor waits for a child before it asks whether the child is at work, and then for the answer.
CHILD_SECONDS = 60.0


class ActorLostError(ConnectionError):
    """An actor does not answer, or no longer has what a job needs."""


class SameModel(NamedTuple):
    """Stands for the `Keyed` of the last job: a backward pass has those of its forward pass."""

    key: int


@dataclass(frozen=True)
class Job:
    """Compute `function(held[source], *args)`; keep it as `target`, or else return it through `merge`."""

    function: Callable[..., Any]
    source: int | None
    args: tuple[Any, ...]
    keep: frozenset[int]  # all else that the actor holds is dropped afterwards
    target: int | None = None
    merge: Merge | None = None


@dataclass(frozen=True)
class Message:
    """A job, a result or an error, pickled once for all receivers and without copying its arrays.

    The receiver opens it, so that a function that a worker cannot import is an error and not a broken connection.
    """

    header: bytes
    buffers: list[np.ndarray]

    @classmethod
    def of(cls, value: Any) -> "Message":
        from cloudpickle import dumps

        # Dask reads a message's first buffer to an odd address, from which it must be copied: make that a dummy.
        buffers = [np.zeros(1, np.uint8)]
        header = dumps(value, 5, buffer_callback=lambda buffer: buffers.append(np.frombuffer(buffer.raw(), np.uint8)))
        return cls(header, buffers)

    def open(self) -> Any:
        # The kernels need aligned arrays, and NumPy sums others in another order.
        aligned = [buffer.copy() if buffer.ctypes.data % 16 else buffer for buffer in self.buffers[1:]]
        value = pickle.loads(self.header, buffers=aligned)
        if isinstance(value, Exception):
            raise value
        return value


@dataclass(frozen=True)
class Branch:
    """An actor, and those that it passes a job on to."""

    actor: Any  # Dask's handle
    children: tuple["Branch", ...] = ()


def grow_tree(actors: Sequence[Branch], fan_out: int) -> tuple[Branch, ...]:
    """At most `fan_out` branches, in which each actor comes before its children and the order is kept."""
    runs = (actors[len(actors) * i // fan_out : len(actors) * (i + 1) // fan_out] for i in range(fan_out))
    return tuple(Branch(run[0].actor, grow_tree(run[1:], fan_out)) for run in runs if run)


def send(actor: Any, method: str, *args: Any) -> Any:
    """Start a call, and return its `ActorFuture`."""
    try:
        return getattr(actor, method)(*args)
    except (RuntimeError, ValueError) as error:  # Dask knows that the worker is gone; the type varies by version
        raise ActorLostError(str(error)) from error


async def _pass_on(child: Branch, message: Message) -> Any:
    """The child's result. Between workers, Dask leaves a call whose connection broke unanswered for ever."""
    call = asyncio.ensure_future(send(child.actor, "run", message, child.children))
    try:
        while not (await asyncio.wait([call], timeout=CHILD_SECONDS))[0]:
            if not await asyncio.wait_for(send(child.actor, "is_busy"), CHILD_SECONDS):
                await asyncio.wait_for(call, CHILD_SECONDS)
        reply = call.result()
    except OSError as error:
        raise ActorLostError(f"one worker cannot reach another: {error!r}") from error
    finally:
        call.cancel()
    return reply.open()


class Actor:
    def __init__(self, n_threads: dict[str, int]) -> None:
        from distributed import get_worker

        self.held: dict[int, Any] = {}
        self.model: Keyed | None = None
        self.n_jobs = 0
        # One thread, so that jobs keep their order. Its kernels use as many as Dask gave the worker.
        limit = n_threads.get(get_worker().address, min(n_threads.values()))
        self.executor = ThreadPoolExecutor(1, initializer=threadpool_limits, initargs=(limit, "openmp"))

    async def holdings(self) -> Message:
        return Message.of(await self._in_turn(lambda: list(self.held)))

    async def is_busy(self) -> bool:
        return self.n_jobs > 0

    async def run(self, message: Message, children: tuple[Branch, ...]) -> Message:
        self.n_jobs += 1
        try:
            job = message.open()
            below = [_pass_on(child, message) for child in children]
            results = await asyncio.gather(self._in_turn(self._do, job), *below)
            return Message.of(await self._in_turn(job.merge, results) if job.merge and children else results[0])
        except Exception as error:  # if Dask carried one that the driver cannot unpickle, the call would never end
            return Message.of(error)
        finally:
            self.n_jobs -= 1

    async def _in_turn(self, function: Callable[..., Any], *args: Any) -> Any:
        return await asyncio.get_running_loop().run_in_executor(self.executor, function, *args)

    def _do(self, job: Job) -> Any:
        if job.source is not None and job.source not in self.held:
            raise ActorLostError("a worker has lost its rows")
        source = None if job.source is None else self.held[job.source]
        self.held = {name: value for name, value in self.held.items() if name in job.keep}
        result = job.function(source, *map(self._resolve, job.args))
        if job.target is None:
            return result
        self.held[job.target] = result
        return None

    def _resolve(self, argument: Any) -> Any:
        if isinstance(argument, Keyed):
            self.model = argument
        if not isinstance(argument, SameModel):
            return argument
        if self.model is None or self.model.key != argument.key:
            raise ActorLostError("a worker has lost the model")
        return self.model
