"""Print the tables of docs/benchmarks/answers.md. eiPack needs Debian's r-cran-eipack."""

import argparse

from bench.answers.crosstabs import crosstabs, survey_crosstabs
from bench.answers.false_alarms import false_alarms
from bench.answers.limits import limits
from bench.answers.shares import audiences, sample, strained, subgroups
from bench.answers.verdicts import labels, verdicts
from bench.data import add_data_option

TABLES = {
    table.__name__: table
    for table in (
        audiences,
        subgroups,
        strained,
        sample,
        crosstabs,
        survey_crosstabs,
        labels,
        verdicts,
        false_alarms,
        limits,
    )
}

parser = argparse.ArgumentParser(description="Error, coverage and width of llpfast's answers, as Markdown tables.")
add_data_option(parser)
parser.add_argument("--only", nargs="+", default=list(TABLES), choices=list(TABLES))
parser.add_argument("--repeats", type=int, default=20, help="scales the number of draws")
parser.add_argument("--cache", help="a folder in which to keep fitted models and eiPack's draws between runs")
args = parser.parse_args()
for name in args.only:
    print(f"\n{name}. {TABLES[name].__doc__}\n")
    for number, row in enumerate(TABLES[name](args)):
        if number == 0:
            print("|", " | ".join(row), "|\n" + "| --- " * len(row) + "|")
        print(row[""] if "" in row else f"| {' | '.join(row.values())} |", flush=True)
