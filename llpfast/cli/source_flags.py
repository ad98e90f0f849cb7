"""Flags that describe sources of bags. One flag starts each source, and those after it are its own."""

import argparse
import re
from typing import Any


def names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def pairs(text: str) -> dict[str, str]:
    items = [item.partition("=") for item in re.split(r",(?=[^,=]*=)", text)]  # a value may hold commas
    if not all(name and equals for name, equals, _ in items):
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, got {text!r}")
    return {name.strip(): value.strip() for name, _, value in items}


def two_columns(text: str) -> list[str]:
    if len(names(text)) != 2:
        raise argparse.ArgumentTypeError(f"expected two columns with a comma between them, got {text!r}")
    return names(text)


def ages(text: str) -> list[int]:
    return [int(age) for age in names(text)]


class _OwnFlag(argparse.Action):
    """Store a value in the latest source. Flags before the first source belong to it."""

    def __call__(self, parser: Any, namespace: Any, value: Any, flag: str | None = None) -> None:
        namespace.sources = namespace.sources or [{}]
        if self.dest in namespace.sources[-1]:
            parser.error(f"{flag} is given twice for one source. Put each source's flags after the one that starts it.")
        namespace.sources[-1][self.dest] = True if self.nargs == 0 else value


class _Start(_OwnFlag):
    def __call__(self, parser: Any, namespace: Any, value: Any, flag: str | None = None) -> None:
        if not namespace.sources or "kind" in namespace.sources[-1]:
            namespace.sources = [*namespace.sources, {}]
        namespace.sources[-1] |= {"kind": self.dest, "value": value}


def add_source_flags(parser: argparse.ArgumentParser) -> None:
    """The parsed ``sources`` are a list of dicts, each with its ``kind``, its ``value`` and its own flags."""
    parser.set_defaults(sources=[])
    start = parser.add_argument_group("sources of bags (use any number)")
    for flag, options in {
        "--bag": {"metavar": "COL", "help": "a bag for each value of this column; A+B spans two"},
        "--place": {"metavar": "LAT,LON", "type": two_columns, "help": "a bag for each of --centers"},
        "--first-name": {"metavar": "COL", "help": "a bag for each first name in this column of names"},
        "--follows": {"metavar": "FILE", "help": "a bag for each account in this table of user and account"},
        "--terms": {"nargs": 0, "help": "a bag for each hashtag or phrase in --proportions"},
    }.items():
        start.add_argument(flag, action=_Start, default=argparse.SUPPRESS, **options)  # type: ignore[arg-type]

    group = parser.add_argument_group("flags of the source before them")

    def own(flag: str, metavar: str | None, help: str, **options: Any) -> None:
        options |= {"metavar": metavar} if metavar else {"nargs": 0}
        group.add_argument(flag, action=_OwnFlag, default=argparse.SUPPRESS, help=help, **options)

    own("--proportions", "FILE", "a table of each bag's counts, percentages or shares")
    own("--key", "COL", "its column that names the bags, if not named as in the posts; A+B spans two")
    own(
        "--classes",
        "A=COL,B=COL",
        "each class's column; or A=COL,B for one column of shares and the rest. "
        "Not needed if the numeric columns sum to 1 or 100",
    )
    own("--total", "COL", "its column of totals, if a class takes the rest of counts")
    own("--sum", None, "add up counts that repeat a key, such as counties in a state")
    own("--sum-over", "COL,...", "add up rows even though they differ in these, such as a year", type=names)
    own("--out-of", "N", "what its numbers are parts of, such as 1 or 100, if a message asks", type=float)
    own("--where", "COL=VALUE,...", "use only these rows, such as year=2020", type=pairs)
    own("--pivot", "CLASS,COUNT", "its columns, if it has a row for each key and class", type=two_columns)
    own("--min-size", "N", "drop bags with fewer rows (default: 1)", type=int)

    group = parser.add_argument_group("flags of --place")
    own("--centers", "FILE", "a table of each place's key, latitude and longitude")
    own("--centers-key", "COL", "its key, if not named as in --proportions")
    own("--max-km", "KM", "rows farther from every centre get no bag (default: 50)", type=float)

    group = parser.add_argument_group("flags of --first-name, in place of --proportions")
    own("--births", "PATH", "a folder of yobYYYY.txt files, or a table of name, sex, year and n")
    own("--life-table", "FILE", "a table of birth_year, sex, age and lx; or the SSA's, a file for each sex")
    own("--year", "YEAR", "when the posts were written", type=int)
    own("--ages", "25,45", "the classes are age bands that part here; without it, the sexes", type=ages)
    own("--min-age", "N", "younger bearers of a name are not counted (default: 13)", type=int)
