"""Rerun Ardehaly and Culotta's study: print Tables 3 to 5 and draw Figures 1 to 6."""

import argparse
from pathlib import Path

import pandas as pd

from bench.data import add_data_option
from bench.study import experiments, figures, protocol, tables


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.study", description=__doc__)
    add_data_option(parser)
    parser.add_argument("--seeds", type=int, default=5, help="(default: %(default)s)")
    parser.add_argument("--figures", type=Path, default="docs/benchmarks/study", help="default: %(default)s")
    parser.add_argument("--runs", type=Path, help="also write every tuned run to this CSV file")
    args = parser.parse_args()
    if args.seeds < 1:
        parser.error(f"--seeds must be at least 1, got {args.seeds}")
    args.figures.mkdir(parents=True, exist_ok=True)

    synthetic = [*experiments.imdb(args.data), *experiments.semeval(args.data)]
    figures.draw_bag_bias(synthetic[0], args.figures)
    plans = [(experiment, tables.MODELS) for experiment in synthetic]
    plans += [(experiment, [*tables.MODELS, "LRF", "LRC"]) for experiment in experiments.congress(args.data)]
    results = pd.concat([protocol.run(*plan, args.seeds) for plan in plans], ignore_index=True)
    for table in (tables.accuracy_table, tables.significance_table, tables.enhancement_table):
        print(table(results), end="\n\n")
    if args.runs:
        results.to_csv(args.runs, index=False)
    figures.draw_accuracy(results, args.figures)


if __name__ == "__main__":
    main()
