"""Time and memory of `llpfast check`, as a whole process, on 1.6 million headlines (200 MB as CSV) by 160,000 people.

With --against FOLDER, also those of the llpfast package in that folder, such as an earlier release.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

import llpfast
from bench.data import add_data_option, load_corpus
from bench.members import COLUMNS, join_flags
from bench.timing import print_table

COPIES, POSTS_PER_PERSON, REPEATS = 10, 10, 3
# Prints the peak memory in kB. ru_maxrss would include the parent's.
CHECK = """
import re
from llpfast.cli import main
assert main() == 0
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def many_people(posts: pd.DataFrame, copies: int) -> pd.DataFrame:
    person = posts["member_id"] + "-" + (posts.groupby("member_id").cumcount() // POSTS_PER_PERSON).astype(str)
    return pd.concat([posts.assign(member_id=person + f"-{i}") for i in range(copies)], ignore_index=True)


def write_posts(posts: pd.DataFrame, folder: Path) -> list[Path]:
    many = many_people(posts[COLUMNS], COPIES)
    files = [folder / name for name in ("posts.csv", "shuffled.csv", "posts.jsonl", "posts.parquet")]
    many.to_csv(files[0], index=False)
    many.sample(frac=1, random_state=0).to_csv(files[1], index=False)
    many.to_json(files[2], orient="records", lines=True)
    many.to_parquet(files[3])
    return files


def measure(package: Path, file: Path, data: Path) -> tuple[float, float, float]:
    """Seconds, CPU seconds and peak MB."""
    command = [sys.executable, "-c", CHECK, "check", str(file), *map(str, join_flags(data))]
    options = {"cwd": file.parent, "env": os.environ | {"PYTHONPATH": str(package)}, "capture_output": True}
    start, before = time.perf_counter(), os.times()
    peak = subprocess.run(command, check=True, **options).stdout.split()[-1]
    cpu = sum(os.times()[2:4]) - sum(before[2:4])
    return time.perf_counter() - start, cpu, int(peak) / 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_option(parser)
    parser.add_argument("--against", type=Path, metavar="FOLDER")
    args = parser.parse_args()
    packages = {"this": Path(llpfast.__file__).parents[1]} | ({"other": args.against.resolve()} if args.against else {})

    def row(file: Path, name: str) -> list[str]:
        *seconds, peak = min(measure(packages[name], file, args.data.resolve()) for _ in range(REPEATS))
        return [file.name, f"{file.stat().st_size / 1e6:.0f}", name, *(f"{s:.2f}" for s in seconds), f"{peak:.0f}"]

    with TemporaryDirectory() as folder:
        files = write_posts(load_corpus(args.data, "congress"), Path(folder))
        header = ["File", "MB", "llpfast", "Seconds", "CPU seconds", "Peak MB"]
        print_table(header, (row(file, name) for file in files for name in packages))


if __name__ == "__main__":
    main()
