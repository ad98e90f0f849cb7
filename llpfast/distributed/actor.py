"""The workers' side: an actor that keeps one share of the rows, and passes jobs down a tree and results up.

Actors rather than tasks, because a fit makes thousands of short passes over data that never moves, and a task's
round trip through the scheduler costs more than many of those passes.
"""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from llpfast.core.data import Keyed

Merge = Callable[[Iterable[Any]], Any]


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
    """A job or a result, pickled once for all receivers and without copying its arrays.

    The receiver opens it, so that a function that a worker cannot import is an error and not a broken connection.
    """

    header: bytes
    buffers: list[np.ndarray]

    @classmethod
    def of(cls, value: Any) -> "Message":
        from distributed.protocol.pickle import dumps

        # Dask reads a message's first buffer to an odd address, from which it must be copied: make that a dummy.
        buffers = [np.zeros(1, np.uint8)]
        header = dumps(value, buffer_callback=lambda buffer: buffers.append(np.frombuffer(buffer.raw(), np.uint8)))
        return cls(header, buffers)

    def open(self) -> Any:
        from distributed.protocol.pickle import loads

        # The kernels need aligned arrays, and NumPy sums others in another order.
        aligned = [buffer.copy() if buffer.ctypes.data % 16 else buffer for buffer in self.buffers[1:]]
        return loads(self.header, buffers=aligned)


@dataclass(frozen=True)
class Branch:
    """An actor, and those that it passes a job on to."""

    address: str
    key: str
    children: tuple["Branch", ...] = ()


def grow_tree(actors: Sequence[Branch], fan_out: int) -> tuple[Branch, ...]:
    """At most `fan_out` branches, in which each actor comes before its children and the order is kept."""
    runs = (actors[len(actors) * i // fan_out : len(actors) * (i + 1) // fan_out] for i in range(fan_out))
    return tuple(Branch(run[0].address, run[0].key, grow_tree(run[1:], fan_out)) for run in runs if run)


async def ask(rpc: Callable[[str], Any], actor: Branch, method: str, *args: Any) -> Any:
    """Call an actor's method, with the message that a Dask `Actor` sends. An `Actor` never reports some failures."""
    from distributed.protocol import to_serialize

    try:
        reply = await rpc(actor.address).actor_execute(
            function=method, actor=actor.key, args=list(map(to_serialize, args))
        )
    except (OSError, KeyError) as error:  # the second, from a worker that has restarted
        raise ActorLostError(f"{actor.address}: {error!r}") from error
    if reply["status"] != "OK":
        raise reply["exception"]
    return reply["result"].open()


class Actor:
    def __init__(self, n_threads: int) -> None:
        self.held: dict[int, Any] = {}
        self.model: Keyed | None = None
        # One thread, so that jobs keep their order. Its kernels use as many as Dask gave the worker.
        self.executor = ThreadPoolExecutor(1, initializer=threadpool_limits, initargs=(n_threads, "openmp"))

    async def holdings(self) -> Message:
        return Message.of(await self._in_turn(lambda: list(self.held)))

    async def run(self, message: Message, children: tuple[Branch, ...]) -> Message:
        from distributed import get_worker

        job = message.open()
        below = [ask(get_worker().rpc, child, "run", message, child.children) for child in children]
        results = await asyncio.gather(self._in_turn(self._do, job), *below)
        return Message.of(await self._in_turn(job.merge, results) if job.merge and children else results[0])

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
