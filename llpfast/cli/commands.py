"""Turn each command's parsed flags into a call to `llpfast.io`."""

from argparse import Namespace
from collections.abc import Iterable
from contextlib import nullcontext
from functools import partial
from typing import Any

from llpfast import io
from llpfast.cli.advice import as_flags

TABLE_FLAGS = ("key", "classes", "sum", "total", "where", "pivot", "sum_over", "out_of")
BIRTH_FLAGS = ("life_table", "year", "ages", "min_age")
PLACE_FLAGS = ("centers", "centers_key", "max_km")


def _fit(args: Namespace) -> Any:
    from llpfast.distributed import connect, distribute  # the other commands start sooner without it

    settings = {name: value for name in ("alpha", "max_iter", "gamma") if (value := getattr(args, name)) is not None}
    if settings and not args.model:
        raise ValueError(f"{_spelled(settings)} needs --model: the default model tunes itself.")
    inputs = _inputs(args)
    with nullcontext() if args.scheduler is None else connect(args.scheduler) as client:
        return io.fit(
            inputs,
            args.output,
            model=args.model,
            settings=settings,
            encoder=args.encoder,
            report=args.report,
            command=args.command_line,
            wording=as_flags,
            on_joined=None if args.json else lambda joined: print(joined, flush=True),
            work_dir=args.work_dir,
            place=client and partial(distribute, client),
        )


def _predict(args: Namespace) -> Any:
    return io.predict(args.model, args.posts, args.output, keep=args.keep, explain=args.explain, **_reading(args))


def _share(args: Namespace) -> Any:
    return io.share(args.model, args.posts, calibration=args.calibration, sample=args.sample, **_answering(args))


def _evaluate(args: Namespace) -> Any:
    return io.evaluate(args.model, args.posts, labels=args.labels, **_answering(args))


COMMANDS = {
    "check": lambda args: io.check(_inputs(args)),
    "fit": _fit,
    "predict": _predict,
    "share": _share,
    "evaluate": _evaluate,
}


def _reading(args: Namespace) -> dict[str, Any]:
    reader = io.Reader(args.encoding, args.decimal, quotes=not args.no_quotes, progress=True)
    return {"text": args.text, "features": args.features, "user": args.user, "reader": reader}


def _answering(args: Namespace) -> dict[str, Any]:
    return {name: getattr(args, name) for name in ("label", "by", "level", "output")} | _reading(args)


def _inputs(args: Namespace) -> io.Inputs:
    return io.Inputs(
        args.posts,
        sources=[_source(dict(flags), args) for flags in args.sources],
        labels=args.labels,
        label=args.label,
        keywords=args.keywords,
        class_shares=args.class_shares,
        mask=args.mask,
        mask_keys=not args.keep_keys,
        crosstab=getattr(args, "crosstab", None),
        **_reading(args),
    )


def _spelled(flags: Iterable[str]) -> str:
    return " and ".join("--" + name.replace("_", "-") for name in flags)


def _source(flags: dict[str, Any], args: Namespace) -> io.Source:
    if "kind" not in flags:
        raise ValueError(
            f"{_spelled(flags)}: say how posts fall into bags, with --bag, --place, --first-name, --follows or --terms."
        )
    kind, value = flags.pop("kind"), flags.pop("value")

    def take(names: Iterable[str], required: Iterable[str] = ()) -> dict[str, Any]:
        if missing := [name for name in required if name not in flags]:
            raise ValueError(f"{_spelled([kind])} needs {_spelled(missing)} after it.")
        return {name: flags.pop(name) for name in names if name in flags}

    options = take(["min_size"])
    if kind == "first_name" and "births" in flags:
        options["proportions"] = io.Births(flags.pop("births"), **take(BIRTH_FLAGS, ["life_table", "year"]))
    else:
        table = take(TABLE_FLAGS, ["proportions"])
        options["proportions"] = io.Proportions(flags.pop("proportions"), **table)
    if kind == "place":
        options |= take(PLACE_FLAGS, ["centers"])
    if flags:
        raise ValueError(f"{_spelled(flags)} cannot be used with this {_spelled([kind])}. Leave it out.")
    match kind:
        case "bag":
            return io.Groups(value, **options)
        case "place":
            return io.Places(*value, **options)
        case "first_name":
            return io.FirstNames(value, args.class_shares, **options)
        case "follows":
            return io.Follows(value, **options)
    return io.Terms(**options)
