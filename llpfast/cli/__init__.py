"""The command line: it parses arguments and prints. The work is done in `llpfast.io`."""

import gc
import json
import os
import shlex
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from llpfast.cli.advice import as_flags
from llpfast.cli.parser import build_parser
from llpfast.core.terminal import printable

__all__ = ["main"]

USER_ERROR, INTERRUPTED, BROKEN_PIPE = 2, 130, 141


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit code."""
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):  # a term may not fit the terminal's encoding
            stream.reconfigure(errors="backslashreplace")
    words = sys.argv[1:] if argv is None else argv
    try:
        _run(words, own_process=argv is None)
        sys.stdout.flush()
    except SystemExit as stop:
        return int(stop.code or 0)
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the exit flushes again
        return BROKEN_PIPE
    except (ValueError, OSError, ImportError, MemoryError) as error:
        if os.environ.get("LLPFAST_DEBUG"):
            raise
        message = as_flags(str(error))
        if isinstance(error, MemoryError):
            could_use_disk = words[0] in ("check", "fit") and not {"--work-dir", "--keywords"} & set(words)
            message = f"Out of memory. {'Try fit --work-dir. ' * could_use_disk}{message}"
        print(printable(f"llpfast: error: {message}"), file=sys.stderr)
        return USER_ERROR
    return 0


def _run(argv: Sequence[str], own_process: bool = False) -> None:
    args = build_parser()[0].parse_args(argv)
    args.command_line = shlex.join(["llpfast", *argv])
    if own_process:  # the modules live to the end, so searching them for garbage only costs time
        gc.disable()
    # Imported late, so that --help needs neither pandas nor scikit-learn.
    from llpfast.cli.commands import COMMANDS, io

    if own_process:
        getattr(io, args.command, None)  # imports the job
        gc.freeze()
        gc.enable()
    if args.command == "demo":
        from llpfast.cli.demo import run_demo

        return run_demo(args.folder, _run)
    notes: list[str] = []

    def show(message: Warning | str, *details: Any) -> None:
        if (note := as_flags(str(message))) not in notes:  # each fold of the validation warns again
            notes.append(note)
            print(printable(f"note: {note}"), file=sys.stderr)

    with warnings.catch_warnings(action="default", category=UserWarning):
        warnings.showwarning = show  # type: ignore[assignment]
        result = COMMANDS[args.command](args)
    print(json.dumps(result.to_dict() | {"notes": notes}, indent=2) if args.json else printable(as_flags(str(result))))
    written = [path for name in ("output", "report") if (path := getattr(args, name, None))]
    if written and not args.json:
        print(printable(f"Wrote {' and '.join(written)}."))
