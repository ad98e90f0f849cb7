"""The races. Each lists jobs in the order in which they run; the first is the one that the rest are compared to."""

from collections.abc import Callable
from functools import partial

from bench.jobs.inputs import Inputs
from bench.jobs.processes import Job
from bench.members import join_flags

Races = dict[str, list[Job]]
POSTS, ROWS = 1_590_660, 1_000_000


def fit(inputs: Inputs, file: str, *flags: str, name: str = "`llpfast fit`") -> Job:
    return Job(name, ("-m", "llpfast", "fit", inputs[file], *join_flags(inputs.data), "-o", f"{file}.llp", *flags))


def call(inputs: Inputs, function: str, file: str, name: str, threads: int | None = None) -> Job:
    return Job(name, ("-m", "bench.jobs.calls", function, inputs[file]), threads)


def files(file: str, title: str, inputs: Inputs) -> Races:
    def rivals(step: str, *output: str) -> list[Job]:
        return [
            Job(name, ("-m", "bench.jobs.rivals", f"{script}_{step}", inputs[file], f"{file}.{script}", *output))
            for script, name in [("sklearn", "scikit-learn"), ("fasttext", "fastText")]
        ]

    predict = Job("`llpfast predict`", ("-m", "llpfast", "predict", f"{file}.llp", inputs[file], "-o", "out.csv"))
    return {
        f"Fit: {title}": [fit(inputs, file), *rivals("fit")],
        f"Predict: {title}": [predict, *rivals("predict", "out.csv")],
    }


def small(inputs: Inputs) -> Races:
    imports = Job("importing scikit-learn and pandas", ("-c", "import sklearn.linear_model, pandas"))
    return {"Fit: 1,000 posts": [fit(inputs, "people-1000.csv"), imports]}


def pair(title: str, file: str, ours: tuple[str, str], other: tuple[str, str], inputs: Inputs) -> Races:
    return {title: [call(inputs, function, file, name) for function, name in (ours, other)]}


def threads(inputs: Inputs) -> Races:
    file = f"people-{POSTS}.parquet"
    return {"Default fit: 1.6M posts": [call(inputs, "default", file, f"threads: {n}", n) for n in (2, 1)]}


def more_posts(title: str, flags: tuple[str, ...], inputs: Inputs) -> Races:
    return {title: [fit(inputs, f"people-{n}.csv", *flags, name=f"{n:,} posts") for n in (POSTS // 10, POSTS)]}


def more_rows(title: str, function: str, kind: str, most: int, inputs: Inputs) -> Races:
    return {title: [call(inputs, function, f"{kind}-{n}.parquet", f"{n:,} rows") for n in (most // 10, most)]}


DEFAULT = ("default", "default fit")
CASES: dict[str, Callable[[Inputs], Races]] = {
    "csv": partial(files, f"people-{POSTS}.csv", "1.6M posts by 160,000 people, CSV"),
    "jsonl": partial(files, f"people-{POSTS}.jsonl", "the same, JSON Lines"),
    "parquet": partial(files, f"people-{POSTS}.parquet", "the same, Parquet"),
    "members": partial(files, f"members-{POSTS}.csv", "1.6M posts by 650 people, CSV"),
    "small": small,
    "table": partial(pair, "1M rows of 30 mixed columns", f"table-{ROWS}.parquet", DEFAULT, ("lightgbm", "LightGBM")),
    "validate": partial(
        pair, "Features of 160,000 people", f"people-{POSTS}.parquet", ("fit", "one fit"), ("validate", "`validate`")
    ),
    "threads": threads,
    "encoder": partial(
        pair,
        "2,000 posts with MiniLM",
        "people-2000.parquet",
        ("encode", "sentence-transformers alone"),
        ("default_with_encoder", "default fit"),
    ),
    "posts": partial(more_posts, "`llpfast fit`", ()),
    "work-dir": partial(more_posts, "`llpfast fit --work-dir`", ("--work-dir", "work")),
    "categories": partial(more_rows, "Default fit: a level for every 5 rows", "default", "categories", ROWS),
    "embeddings": partial(more_rows, "Default fit: embeddings of 384", "default", "embeddings", ROWS // 10),
    "subgroups": partial(more_rows, "`crosstab`: a subgroup for every 1,000 rows", "crosstab", "categories", ROWS // 2),
}
