"""What `validate` says of individuals, and `evaluate` of labels, against the test rows."""

from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from bench.answers.cases import cell, load_case
from bench.data import task_names
from llpfast import evaluate

# Models that have little to go on, and so are often no better than the majority class.
HANDICAPPED = [
    *(f"cces-states: {name}" for name in ("famincr", "age", "collegeed", "racef", "churchatd", "ideo", "place word")),
    *(f"bank-days: {name}" for name in ("housing", "contact", "job", "duration")),
]
USELESS_WITHIN = 2  # points of the majority class's accuracy


def verdicts(args: Namespace) -> Iterator[dict[str, str]]:
    """Accuracies in percent. A model is useless if it is at most 2 points above the majority class."""
    found = defaultdict(list)
    for name in [*task_names(args.data), *HANDICAPPED]:
        case = load_case(args, name)
        result, own = case.validation, case.validation.individuals
        accuracy = np.mean(case.validated.predict(case.X).astype(str) == case.y)
        majority = np.unique(case.y, return_counts=True)[1].max() / len(case.y)
        figures = own.expected, own.lowest, own.highest, accuracy
        found["useless" if accuracy <= majority + USELESS_WITHIN / 100 else "useful"].append(result.light == "red")
        found["expected"] += [figures] * (name not in HANDICAPPED)
        found["unflagged"] += [figures] * (result.light != "red")
        yield {
            "Task": f"`{name}`",
            "Groups": result.status,
            "Individuals": own.status,
            "Majority": f"{100 * majority:.1f}",
            "True": f"{100 * accuracy:.1f}",
            "Expected": f"{100 * own.expected:.1f}",
            "Allowed": f"{100 * own.lowest:.0f}-{100 * own.highest:.0f}",
        }
    for kind in ("useless", "useful"):
        yield {"": f"Red: {sum(found[kind])} of {len(found[kind])} {kind} models"}
    yield {"": f"Expected accuracy (the range's coverage, width), on the folder's tasks: {cell(found['expected'])}"}
    yield {"": f"The same for all models that are not red: {cell(found['unflagged'])}"}


def labels(args: Namespace) -> Iterator[dict[str, str]]:
    """`evaluate` on 200 test rows against all of them: error times 100 (coverage, width)."""
    for name in ("imdb-films", "cces-votes", "bank-days", "congress-states", "meld-dialogues"):
        case, rng = load_case(args, name), np.random.default_rng(0)
        truth = evaluate(case.validated, case.X, case.y).set_index("metric")["value"]
        draws = (rng.choice(len(case.y), 200) for _ in range(10 * args.repeats))
        tables = np.array(
            [evaluate(case.validated, case.X[own], case.y[own])[["value", "lower", "upper"]] for own in draws]
        )
        cells = {
            f"`{metric}`": cell([(*figures, value) for figures in tables[:, i]])
            for i, (metric, value) in enumerate(truth.items())
            if metric != "majority"
        }
        yield {"Task": f"`{name}`"} | cells
