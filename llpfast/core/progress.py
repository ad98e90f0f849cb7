"""Long calls report their steps to the logger "llpfast": a task's start at INFO, and each step at DEBUG."""

import logging
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

T = TypeVar("T")
logger = logging.getLogger("llpfast")


@contextmanager
def task(name: str, n_steps: int) -> Iterator[Callable[[], None]]:
    """Yield a function to call after each step."""
    done = 0

    def report(level: int, message: str, finished: bool = False) -> None:
        logger.log(level, message, name, done, n_steps, extra={"progress": (step, finished)})

    def step() -> None:
        nonlocal done
        done += 1
        report(logging.DEBUG, "%s: %d of %d")

    report(logging.INFO, "%s: started, %d of %d")
    try:
        yield step
    finally:
        report(logging.DEBUG, "%s: ended at %d of %d", True)


def track(items: Collection[T], name: str) -> Iterator[T]:
    """Yield the items, as the steps of a task."""
    with task(name, len(items)) as step:
        for item in items:
            yield item
            step()


class _Bars(logging.Handler):
    def __init__(self, options: dict[str, Any]) -> None:
        super().__init__()
        self.options = options
        self.bars: dict[Any, Any] = {}

    def emit(self, record: Any) -> None:
        from tqdm.auto import tqdm

        if not hasattr(record, "progress"):
            return
        (key, finished), (name, done, total) = record.progress, record.args
        if key not in self.bars:
            self.bars[key] = tqdm(desc=name, total=total, leave=False, **self.options)
        self.bars[key].update(done - self.bars[key].n)
        if finished:
            self.bars.pop(key).close()


@contextmanager
def show_progress(**options: Any) -> Iterator[None]:
    """Show the progress of the calls in a `with` block as bars, in place of log lines.

    Parameters
    ----------
    **options
        For `tqdm`. By default a bar appears once its task has taken a second.

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from llpfast import AutoFeatures, LLPClassifier, show_progress
    >>> from llpfast.datasets import simulate_population
    >>> people = simulate_population()
    >>> with show_progress():
    ...     model = make_pipeline(AutoFeatures(), LLPClassifier()).fit(people.posts, people.bags)
    """
    handler, before = _Bars({"delay": 1} | options), (logger.level, logger.propagate)
    logger.addHandler(handler)
    logger.setLevel(logging.DEBUG)
    logger.propagate = False
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(before[0])
        logger.propagate = before[1]
