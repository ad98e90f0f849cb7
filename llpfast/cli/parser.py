"""The commands and their flags. It imports nothing heavy, so that --help is quick."""

import argparse
import math
from contextlib import suppress
from typing import Any, NoReturn

from llpfast import __version__
from llpfast.cli.source_flags import add_source_flags, names, pairs
from llpfast.core.terminal import printable

EXAMPLE = """\
start here:
  llpfast demo

a whole job:
  llpfast fit posts.csv --text text --user author --bag state -o model.llp \\
      --proportions votes.csv --classes R=votes_gop,D=votes_dem --sum
  llpfast predict model.llp new_posts.csv -o predictions.csv
"""
SOURCES_EXAMPLE = """\
several sources of bags, each followed by its own flags:
  llpfast {command} posts.csv --text text --user author{output} \\
      --bag state --proportions votes.csv --classes R=gop,D=dem --sum \\
      --follows follows.csv --proportions accounts.csv --classes R=rep_share,D
"""
POSTS_HELP = "files, folders or globs of CSV, TSV, JSON Lines (all may be compressed), Parquet, xlsx or zip"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(printable(message))  # it may quote a file's name


def build_parser() -> tuple[argparse.ArgumentParser, dict[str, Any]]:
    """The whole parser, and each command's."""
    style: dict[str, Any] = {"formatter_class": argparse.RawDescriptionHelpFormatter, "allow_abbrev": False}
    description = "Train a classifier of individuals from the known proportions of groups."
    parser = _Parser("llpfast", description=description, epilog=EXAMPLE, **style)
    parser.add_argument("--version", action="version", version=f"llpfast {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, epilog: str | None = None, usage: str | None = None) -> Any:
        description = f"{summary[0].upper()}{summary[1:]}."
        return commands.add_parser(name, help=summary, description=description, epilog=epilog, usage=usage, **style)

    demo = command("demo", "write small simulated files and run the other commands on them")
    demo.add_argument("folder", nargs="?", default="llpfast-demo", help="where to write (default: %(default)s)")

    usage = "%(prog)s POSTS... --text COL [--user COL] --bag COL --proportions FILE"
    epilog = SOURCES_EXAMPLE.format(command="check", output="")
    check = command("check", "show how posts and proportions join, without training", epilog, f"{usage} [options]")
    _add_training_inputs(check)

    epilog = SOURCES_EXAMPLE.format(command="fit", output=" -o model.llp")
    fit = command("fit", "train a model, test it on held-out bags, and save it", epilog, f"{usage} -o MODEL [options]")
    _add_training_inputs(fit)
    _add_model_flags(fit)

    usage = "%(prog)s MODEL POSTS... -o FILE [options]"
    predict = command("predict", "write a prediction for each person or post", usage=usage)
    _add_new_posts(predict)
    predict.add_argument("-o", "--output", required=True, metavar="FILE", help=".csv, .tsv, .jsonl or .parquet")
    _add_columns_flag(predict, "--keep", "columns to copy to the output, such as an id")
    predict.add_argument("--explain", type=int, default=0, metavar="N", help="add each row's N strongest terms")

    share = command(
        "share", "estimate a group's class shares, with intervals", usage="%(prog)s MODEL POSTS... [options]"
    )
    _add_new_posts(share)
    labels = share.add_mutually_exclusive_group()
    labels.add_argument(
        "--sample", metavar="FILE", help="labels for rows drawn at random from POSTS; they make the intervals valid"
    )
    labels.add_argument(
        "--calibration", metavar="FILE", help="labels from anywhere: for some of these users, or with their own text"
    )
    _add_answer_flags(share, "the column of labels: in --sample or --calibration, or else in POSTS")

    usage = "%(prog)s MODEL POSTS... [options]"
    evaluate = command("evaluate", "score a model on labelled rows that it was not trained on", usage=usage)
    _add_new_posts(evaluate)
    evaluate.add_argument("--labels", metavar="FILE", help="labels by user, if POSTS does not hold them")
    _add_answer_flags(evaluate, "the column of labels (default: label)")

    for subparser in (check, fit, predict, share, evaluate):
        _add_common_flags(subparser)
    return parser, commands.choices


def _add_columns_flag(group: Any, flag: str, help: str) -> None:
    group.add_argument(flag, type=names, action="extend", default=[], metavar="COL,...", help=help)


def _add_content_flags(group: Any, no_user: str) -> None:
    group.add_argument("--text", metavar="COL", help="the column of text")
    _add_columns_flag(group, "--features", "other columns, of any kind; 'dim_*' matches many")
    people = group.add_mutually_exclusive_group()
    people.add_argument("--user", metavar="COL", help="pool each person's posts into one row")
    people.add_argument("--no-user", dest="user", action="store_const", const=False, help=no_user)


def _add_training_inputs(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("posts", nargs="+", metavar="POSTS", help=POSTS_HELP)
    rows = parser.add_argument_group("columns of the posts")
    _add_content_flags(rows, "it is single posts that are counted and classified")
    _add_columns_flag(rows, "--mask", "columns whose words the model must not learn, such as authors' names")
    rows.add_argument("--keep-keys", action="store_true", help="let it learn the names of --bag's bags")
    add_source_flags(parser)
    known = parser.add_argument_group("what else you know")
    known.add_argument("--labels", metavar="FILE", help="labels by user, or labelled rows with their own text")
    known.add_argument(
        "--label", metavar="COL", help="the column of labels: in --labels (default: label), or else in POSTS"
    )
    known.add_argument("--keywords", metavar="FILE", help="telling phrases: the columns phrase and label")
    known.add_argument("--class-shares", type=_shares, metavar="A=0.2,B=0.8", help="the shares among all rows")


def _shares(text: str) -> dict[str, float]:
    with suppress(ValueError):
        shares = {name: float(share.removesuffix("%")) for name, share in pairs(text).items()}
        total = sum(shares.values())
        if min(shares.values()) >= 0 and any(math.isclose(total, whole, rel_tol=0.02) for whole in (1, 100)):
            return {name: share / total for name, share in shares.items()}
    raise argparse.ArgumentTypeError(f"expected every class's share, as in A=0.2,B=0.8 or A=20%,B=80%; got {text!r}")


def _add_model_flags(parser: argparse.ArgumentParser) -> None:
    outputs = parser.add_argument_group("outputs")
    outputs.add_argument("-o", "--output", required=True, metavar="MODEL", help="the model file to write")
    outputs.add_argument("--report", metavar="FILE", help="an HTML page of the evidence for the model")
    outputs.add_argument("--crosstab", metavar="COL", help="print the class shares for each value of this column")
    model = parser.add_argument_group("the model (the default tunes itself)")
    model.add_argument("--encoder", metavar="NAME", help="add the embeddings of this sentence-transformers model")
    model.add_argument("--model", metavar="NAME", help="one of Ardehaly and Culotta's, such as LR, LRBFC or Ridge")
    model.add_argument("--alpha", type=float, help="its regularisation, the paper's lambda")
    model.add_argument("--max-iter", type=int, metavar="N", help="its L-BFGS-B iterations")
    model.add_argument("--gamma", type=float, help="how far it corrects the proportions")
    large = parser.add_argument_group("large inputs")
    large.add_argument("--work-dir", metavar="DIR", help="keep features and checkpoints here; a rerun resumes")
    large.add_argument("--scheduler", metavar="ADDRESS", help="tokenise and train on this Dask cluster")


def _add_new_posts(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a file from llpfast fit")
    parser.add_argument("posts", nargs="+", metavar="POSTS", help=POSTS_HELP)
    columns = parser.add_argument_group("columns of the posts, if not named as in training")
    _add_content_flags(columns, "each row has all of a person's text")


def _add_answer_flags(parser: argparse.ArgumentParser, label: str) -> None:
    parser.add_argument("--label", metavar="COL", help=label)
    parser.add_argument("--by", metavar="COL", help="answer for each value of this column")
    parser.add_argument("--level", type=float, default=0.9, help="the intervals' coverage (default: %(default)s)")
    parser.add_argument("-o", "--output", metavar="FILE", help="also write the table: .csv, .tsv, .jsonl or .parquet")


def _add_common_flags(parser: argparse.ArgumentParser) -> None:
    reading = parser.add_argument_group("reading files (needed only if a message asks)")
    reading.add_argument("--encoding", metavar="NAME", help="if not UTF-8, UTF-16 or Windows-1252")
    reading.add_argument("--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark, . or ,")
    reading.add_argument("--no-quotes", action="store_true", help="quotation marks are plain text")
    parser.add_argument("--json", action="store_true", help="print the summary as JSON")
