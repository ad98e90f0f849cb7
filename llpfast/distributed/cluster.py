"""The driver's side: actors on the workers, and the recipes from which a lost one is made again.

The actors and their tree are fixed at the start. Only their workers change, so a loss leaves every sum in its order.
"""

import asyncio
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from typing import Any
from weakref import WeakSet

from llpfast.core.data import Keyed
from llpfast.distributed.actor import Actor, ActorLostError, Branch, Job, Merge, Message, SameModel, ask, grow_tree

FAN_OUT = 4
MAX_ATTEMPTS = 5
POLL_SECONDS = 0.25
# How long to wait for a scheduler or a first worker; and for a restarted worker, before another does its share.
CONNECT_SECONDS = 30
RESTART_SECONDS = 10

_names = count()


@contextmanager
def connect(address: str) -> Iterator[Any]:
    """Yield a Dask client of the scheduler at `address`, such as ``"tcp://127.0.0.1:8786"``."""
    try:
        from distributed import Client
    except ModuleNotFoundError as error:
        raise ValueError("A cluster needs Dask: pip install 'llpfast[dask]'.") from error
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ValueError(
            f"No Dask scheduler answers at {address!r} ({error}). Start one with `dask scheduler`, "
            "and pass the address that it prints."
        ) from error
    with client:
        yield client


@dataclass(frozen=True, eq=False)
class Step:
    """How each actor makes a value: `function(its value of parent, *args, *own(actor's number))`."""

    parent: "Step | None"
    function: Callable[..., Any]
    args: tuple[Any, ...]
    own: Callable[[int], tuple[Any, ...]] | None
    name: int = field(default_factory=_names.__next__)


def _name(step: Step | None) -> int | None:
    return None if step is None else step.name


@dataclass(frozen=True, eq=False)
class Held:
    """A value on every actor. Workers keep it while this handle lives; its recipe outlives it in later steps."""

    cluster: "Cluster"
    step: Step | None = None

    def then(
        self, function: Callable[..., Any], *args: Any, own: Callable[[int], tuple[Any, ...]] | None = None
    ) -> "Held":
        """The value `function(value, *args)`, left on the workers. `own` gives each actor further arguments."""
        held = Held(self.cluster, Step(self.step, function, args, own))
        self.cluster.compute(held)
        return held

    def total(self, merge: Merge, function: Callable[..., Any], *args: Any) -> Any:
        """`function(value, *args)`, merged over the actors in their order."""
        return self.cluster.compute(self, lambda: self.cluster.reduce(self, merge, function, args))


@dataclass(eq=False)
class _Place:
    number: int
    future: Any = None  # Dask frees the actor along with this, or when the driver dies
    branch: Branch = field(default_factory=lambda: Branch("", ""))
    held: set[int] = field(default_factory=set)


class Cluster:
    def __init__(self, client: Any, n_actors: int) -> None:
        self.client, self.places = client, [_Place(number) for number in range(n_actors)]
        self.handles: WeakSet[Held] = WeakSet()
        self.lock = threading.Lock()
        self.model_key: int | None = None

    def compute(self, held: Held, then: Callable[[], Any] = lambda: None) -> Any:
        """Bring `held` to every actor and return `then()`, mending whatever is lost on the way."""
        with self.lock:
            self.handles.add(held)
            for attempt in range(MAX_ATTEMPTS):
                try:
                    if attempt:
                        self._take_stock()
                    self._start_actors()
                    self._make(held.step)
                    return then()
                except ActorLostError as error:
                    reason = str(error)
        raise ConnectionError(
            f"Lost workers {MAX_ATTEMPTS} times in one step ({reason}). If they run out of memory, add workers or "
            "raise their memory limit. If this machine cannot reach them, use Client(direct_to_workers=False)."
        )

    def reduce(self, held: Held, merge: Merge, function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
        job = Job(function, _name(held.step), tuple(map(self._shorten, args)), self._live(), merge=merge)
        result = merge(self._broadcast(job, self.places))
        self.model_key = next((a.key for a in args if isinstance(a, Keyed)), self.model_key)
        return result

    def _shorten(self, argument: Any) -> Any:
        sent = isinstance(argument, Keyed) and argument.key == self.model_key
        return SameModel(argument.key) if sent else argument

    def _live(self) -> frozenset[int]:
        return frozenset(held.step.name for held in self.handles if held.step)

    def _make(self, step: Step | None) -> None:
        """Run the steps that lead to `step`, each on the actors that lack it."""
        missing, places = [], self.places
        while step and (places := [place for place in places if step.name not in place.held]):
            missing.append((step, places))
            step = step.parent
        for step, places in reversed(missing):
            job = partial(Job, step.function, _name(step.parent), keep=self._live(), target=step.name)
            if step.own is None:
                self._broadcast(job(step.args), places)
            else:
                jobs = [job((*step.args, *step.own(place.number))) for place in places]
                self._call(
                    [(place.branch, "run", Message.of(own), ()) for place, own in zip(places, jobs, strict=True)],
                    places,
                )
            for place in places:
                place.held = place.held & self._live() | {step.name}

    def _broadcast(self, job: Job, places: Sequence[_Place]) -> list[Any]:
        message, tree = Message.of(job), grow_tree([place.branch for place in places], FAN_OUT)
        results = self._call([(branch, "run", message, branch.children) for branch in tree], places)
        for place in places:
            place.held &= job.keep
        return results

    def _call(self, calls: Sequence[tuple[Any, ...]], places: Sequence[_Place], **gathering: bool) -> list[Any]:
        """The results of `ask`. A call to a dead worker would go on dialling, so the scheduler is asked too."""

        async def gather() -> list[Any]:
            return await asyncio.gather(*(ask(self._rpc, *call) for call in calls), **gathering)

        if self.client.status != "running":
            raise ValueError("The Dask client that holds these rows is closed. Use them inside its `with` block.")
        future = asyncio.run_coroutine_threadsafe(gather(), self.client.loop.asyncio_loop)
        try:
            while futures.wait([future], POLL_SECONDS).not_done:
                self._check_alive(places)
            return future.result()
        finally:
            future.cancel()

    def _rpc(self, address: str) -> Any:
        from distributed.actor import ProxyRPC

        direct = self.client.direct_to_workers is not False
        return self.client.rpc(address) if direct else ProxyRPC(self.client.scheduler, address)

    def _check_alive(self, places: Sequence[_Place]) -> None:
        if gone := {place.branch.address for place in places} - workers_of(self.client).keys():
            raise ActorLostError(f"{min(gone)} has left the cluster")

    def _take_stock(self) -> None:
        self.model_key = None
        workers = workers_of(self.client)
        asked = [place for place in self.places if place.future and place.branch.address in workers]
        answers = self._call([(place.branch, "holdings") for place in asked], asked, return_exceptions=True)
        holdings = {place: names for place, names in zip(asked, answers, strict=True) if isinstance(names, list)}
        for place in self.places:
            place.future, place.held = (place.future, set(holdings[place])) if place in holdings else (None, set())

    def _start_actors(self) -> None:
        """Start each missing actor, on the worker that has the fewest."""
        empty = [place for place in self.places if place.future is None]
        if not empty:
            return
        workers = wait_for_workers(self.client, len(self.places), RESTART_SECONDS)
        load = Counter(place.branch.address for place in self.places if place.future)
        for place in empty:
            address = min(sorted(workers), key=load.__getitem__)
            load[address] += 1
            place.future = self.client.submit(Actor, workers[address], actor=True, workers=[address], pure=False)
            place.branch = Branch(address, place.future.key)
        for place in empty:
            while not place.future.done():
                self._check_alive(empty)
                time.sleep(0.01)
            if place.future.status == "error":
                raise ValueError(
                    f"The worker at {place.branch.address} cannot run llpfast ({place.future.exception()!r}). "
                    "Install the same version on the scheduler and every worker."
                )


def workers_of(client: Any) -> dict[str, int]:
    """Each worker's number of threads, by address."""
    if client.status != "running":
        raise ConnectionError("The connection to the Dask scheduler is closed. Start it again, and rerun.")
    return client.nthreads()


def wait_for_workers(client: Any, wanted: int, patience: float) -> dict[str, int]:
    """The workers, once there are `wanted` of them or `patience` seconds have passed; at least one."""
    start = time.monotonic()
    while len(workers := workers_of(client)) < wanted:
        if time.monotonic() - start > (patience if workers else CONNECT_SECONDS):
            break
        time.sleep(0.1)
    if not workers:
        raise ConnectionError("The cluster has no workers. Start some with `dask worker ADDRESS`.")
    return workers
