"""The driver's side: actors on the workers, and the recipes from which a lost one is made again.

The actors and their tree are fixed at the start. Only their workers change, so a loss leaves every sum in its order.
"""

import copy
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from typing import Any
from weakref import WeakSet, finalize

from llpfast.core.data import Keyed
from llpfast.distributed.actor import Actor, ActorLostError, Branch, Job, Merge, Message, SameModel, grow_tree, send
from llpfast.distributed.heartbeat import Heartbeat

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
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        advice = "Start one with `dask scheduler`, and pass the address that it prints."
        if address.startswith(("tls://", "wss://")):
            advice += (
                " TLS needs certificates: name their files in DASK_DISTRIBUTED__COMM__TLS__CA_FILE, "
                "DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT and DASK_DISTRIBUTED__COMM__TLS__CLIENT__KEY."
            )
        raise ValueError(f"No Dask scheduler answers at {address!r} ({error}). {advice}") from error
    # Reading the posts may take longer than the cluster's idle timeout.
    with client, Heartbeat(client).working():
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
    actor: Any = None
    address: str = ""
    held: set[int] = field(default_factory=set)


class Cluster:
    def __init__(self, client: Any) -> None:
        self.client, self.heartbeat = client, Heartbeat(client)
        finalize(self, self.heartbeat.stop)
        with self.heartbeat.working():
            self.places = [_Place(number) for number in range(len(wait_for_workers(client, 1, 0)))]
        self.handles: WeakSet[Held] = WeakSet()
        self.lock = threading.Lock()
        self.model_key: int | None = None

    def compute(self, held: Held, then: Callable[[], Any] = lambda: None) -> Any:
        """Bring `held` to every actor and return `then()`, mending whatever is lost on the way."""
        if self.client.status != "running":
            raise ValueError("The Dask client that holds these rows is closed. Use them inside its `with` block.")
        with self.lock, self.heartbeat.working():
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
                self._call([(p.actor, "run", Message.of(own), ()) for p, own in zip(places, jobs, strict=True)], places)
            for place in places:
                place.held = place.held & self._live() | {step.name}

    def _broadcast(self, job: Job, places: Sequence[_Place]) -> list[Any]:
        message, tree = Message.of(job), grow_tree([Branch(place.actor) for place in places], FAN_OUT)
        results = self._call([(branch.actor, "run", message, branch.children) for branch in tree], places)
        for place in places:
            place.held &= job.keep
        return results

    def _call(self, calls: Sequence[tuple[Any, ...]], places: Sequence[_Place]) -> list[Any]:
        """The results of `send(*call)`, for calls that involve `places`."""
        # Dask's default relays every call through the scheduler, which costs two more copies of each gradient.
        by_default = self.client.direct_to_workers is None
        if by_default:
            self.client.direct_to_workers = True
        try:
            return [self._wait(reply, places).open() for reply in [send(*call) for call in calls]]
        finally:
            if by_default:
                self.client.direct_to_workers = None

    def _wait(self, reply: Any, places: Sequence[_Place]) -> Message:
        """A call to a dead worker may never end, so the scheduler is asked meanwhile."""
        while True:
            try:
                return reply.result(POLL_SECONDS)
            except TimeoutError:
                if lost := self._lost(places):
                    raise ActorLostError(f"{lost[0].address} has left the cluster") from None
            except (OSError, RuntimeError) as error:
                raise ActorLostError(str(error)) from error

    def _lost(self, places: Sequence[_Place]) -> list[_Place]:
        workers = workers_of(self.client)
        return [place for place in places if place.address not in workers or place.future.status != "finished"]

    def _take_stock(self) -> None:
        self.model_key = None
        for place in filter(lambda place: place.actor is not None, self.places):
            try:
                place.held = set(self._call([(place.actor, "holdings")], [place])[0])
            except ActorLostError:
                place.future, place.actor, place.held = None, None, set()

    def _start_actors(self) -> None:
        """Start each missing actor, on the worker that has the fewest."""
        empty = [place for place in self.places if place.actor is None]
        if not empty:
            return
        load = Counter(place.address for place in self.places if place.actor is not None)
        self.heartbeat.workers = list(load)
        workers = wait_for_workers(self.client, len(self.places), RESTART_SECONDS)
        for place in empty:
            address = min(sorted(workers), key=load.__getitem__)
            load[address] += 1
            # If that worker is paused for lack of memory, the scheduler picks another.
            where = {"workers": [address], "allow_other_workers": True}
            place.future = self.client.submit(Actor, workers, actor=True, pure=False, **where)
        self.heartbeat.workers = list(load)
        deadline = time.monotonic() + CONNECT_SECONDS
        for place in empty:
            self._await_start(place, deadline)
        self.heartbeat.workers = list({place.address for place in self.places})

    def _await_start(self, place: _Place, deadline: float) -> None:
        while not place.future.done():
            if time.monotonic() > deadline:
                place.future = None
                raise ConnectionError(
                    f"No worker took up the rows in {CONNECT_SECONDS} seconds: they are paused for lack of memory, "
                    "or busy with other tasks. Add workers, raise their memory limit, or free what they hold."
                )
            time.sleep(0.01)
        addresses = self.client.who_has([place.future]).get(place.future.key)
        if place.future.status == "error" and not isinstance(error := place.future.exception(), RuntimeError):
            raise ValueError(
                f"A worker cannot run llpfast ({error!r}). Install the same version on the scheduler and every worker."
            )
        if not addresses:
            raise ActorLostError("a worker left as its actor started")
        # A handle binds itself to the current client when it is made, and ours need not be the default one.
        with self.client.as_current():
            place.address, place.actor = addresses[0], copy.copy(place.future.result())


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
