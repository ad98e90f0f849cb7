"""Time whole jobs beside rivals that have labels. Ratios are to the first job of each race. Linux only."""

import argparse
import compileall
import shutil
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import llpfast
from bench.data import add_data_option
from bench.jobs.cases import CASES
from bench.jobs.inputs import Inputs
from bench.jobs.processes import Cost, Job, run
from bench.scaling_measure import megabytes
from bench.timing import print_table


def race(title: str, jobs: list[Job], repeats: int, folder: Path) -> Iterator[list[str]]:
    costs: dict[Job, list[Cost]] = {job: [] for job in jobs}
    for job in jobs * repeats:
        shutil.rmtree(folder / "work", ignore_errors=True)  # or a fit would resume
        costs[job].append(run(job, folder))
    medians = [Cost(*np.median(own, axis=0)) for own in costs.values()]
    for job, cost in zip(jobs, medians, strict=True):
        times = f"{cost.seconds:.2f}", f"{cost.seconds / medians[0].seconds:.2f}x", f"{cost.cpu_seconds:.2f}"
        yield [title if job is jobs[0] else "", job.name, *times, megabytes(cost.peak_bytes)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of {', '.join(CASES)} (default: all)")
    parser.add_argument("--repeats", type=int, default=1, help="report the medians of this many turns")
    parser.add_argument("--folder", type=Path, help="keep the generated inputs here, for the next run")
    add_data_option(parser)
    args = parser.parse_args()
    if unknown := set(args.cases) - set(CASES):
        parser.error(f"unknown cases: {', '.join(unknown)}")
    # As pip does for the rivals. A checkout under PYTHONDONTWRITEBYTECODE would be compiled anew in every process.
    compileall.compile_dir(Path(llpfast.__file__).parent, quiet=1)
    with TemporaryDirectory() as scratch:
        inputs = Inputs(args.data.resolve(), (args.folder or Path(scratch)).resolve())
        inputs.folder.mkdir(parents=True, exist_ok=True)
        races = (own for case in args.cases or CASES for own in CASES[case](inputs).items())
        rows = (row for title, jobs in races for row in race(title, jobs, args.repeats, Path(scratch)))
        print_table(["Job", "By", "Seconds", "Ratio", "CPU seconds", "Peak MB"], rows)


if __name__ == "__main__":
    main()
