"""Print the speed table."""

import argparse
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import sparse

from bench.data import add_data_option
from bench.speed.cases import Case, cases
from bench.speed.contenders import RIVALS, evaluations, fits
from bench.timing import peak_bytes, print_table, race
from llpfast.core.threads import map_ranges, resolve_threads

HEADER = ["input", "model", "fit, ms", "peak MB", "loss (rivals')", *(f"x {name}" for name in RIVALS)]
HEADER += ["x one thread", "serial", "evaluation x PyTorch", "ns per non-zero", "streaming, ns"]


def repeated(call: Callable[[], Any], times: int) -> Callable[[], None]:
    def run() -> None:
        for _ in range(times):
            call()

    return run


def per_evaluation(model: str, X: Any, bags: Any, repeats: int) -> list[str]:
    n_threads, bagged = resolve_threads(), X[np.flatnonzero(np.diff(bags.membership.indptr))]
    data = bagged.indices if sparse.issparse(X) else bagged.ravel()
    times = int(np.clip(1e8 // len(data), 1, 50))
    calls = evaluations(model, X, bags)
    # An evaluation reads the data twice.
    calls["stream"] = repeated(lambda: map_ranges(lambda a, b: data[a:b].max(), len(data), n_threads, n_threads), 2)
    seconds = race({name: repeated(call, times) for name, call in calls.items()}, repeats)[0]
    ratio = f"{seconds['PyTorch'] / seconds['llpfast']:.1f}" if "PyTorch" in seconds else "-"
    return [ratio, *(f"{seconds[name] / times / len(data) * 1e9:.2f}" for name in ("llpfast", "stream"))]


def measure(case: Case, repeats: int) -> Iterator[list[str]]:
    X, bags = case.load()
    for model in case.models:
        calls = fits(model, X, bags)
        peak = peak_bytes(calls["llpfast"])
        seconds, losses = race(calls, repeats)
        ours, n_threads = seconds["llpfast"], resolve_threads()
        speedup = seconds["one thread"] / ours
        # Karp and Flatt's estimate, which also counts contention for memory as serial.
        serial = f"{max(n_threads / speedup - 1, 0) / (n_threads - 1):.0%}" if n_threads > 1 else "-"
        yield [
            case.name,
            model if len(bags.classes) == 2 else "softmax",
            f"{ours * 1e3:,.0f}",
            f"{peak / 1e6:,.0f}",
            f"{losses['llpfast']:.5g} ({', '.join(f'{losses[name]:.5g}' for name in RIVALS)})",
            *(f"{seconds[name] / ours:.1f}" for name in RIVALS),
            f"{speedup:.2f}",
            serial,
            *(["-"] * 3 if model == "LRBFC" else per_evaluation(model, X, bags, repeats)),
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description="Time whole fits beside NumPy/SciPy and, if installed, PyTorch.")
    add_data_option(parser)
    parser.add_argument("--large", action="store_true", help="add 2.7M rows; needs several GB and eight more minutes")
    parser.add_argument("--only", default="", help="only inputs whose name holds this text")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    chosen = [case for case in cases(args.data, args.large) if args.only in case.name]
    print_table(HEADER, (row for case in chosen for row in measure(case, args.repeats)))


main()
