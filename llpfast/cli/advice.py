"""Messages name Python's parameters between backticks; the command line shows them as its flags."""

import ast
import re
import shlex
from contextlib import suppress
from functools import cache

from llpfast.cli.parser import build_parser

# `sum`, `user='author'` or `Reader(quotes=False)`
PARAMETER = re.compile(r"`(Reader\()?(\w+)(?:=([^`]+?))?(?(1)\))`")
OTHER_NAMES = {
    "Groups": "bag",
    "Follows": "follows",
    "Terms": "terms",
    "place": "scheduler",
    "edges": "ages",
    "text_columns": "text",
}


def as_flags(message: str) -> str:
    """Spell `where={'year': 2020}` as --where year=2020, and `user=False` as --no-user."""
    return PARAMETER.sub(_as_flag, message)


@cache
def _helps() -> dict[str, str]:
    return {name: command.format_help() for name, command in build_parser()[1].items()}


def _as_flag(match: re.Match[str]) -> str:
    flag = OTHER_NAMES.get(match[2], match[2]).replace("_", "-")
    if flag in _helps():
        return f"`llpfast {flag}`"
    with suppress(ValueError, SyntaxError):
        value = ast.literal_eval(match[3] or "True")
        flag = f"--no-{flag}" if value is False else f"--{flag}"
        items = [f"{key}={own}" for key, own in value.items()] if isinstance(value, dict) else value
        items = list(map(str, items if isinstance(items, list) else [items]))
        if any(re.search(rf"{flag}\s", text) for text in _helps().values()):
            return flag if isinstance(value, bool) else f"{flag} {shlex.quote(','.join(items))}"
    return match[0]
