"""Tables of errors and their advice: each error is provoked, each piece of advice followed, and the result checked."""

import re
import shlex
import shutil
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZipFile

import pandas as pd
import pytest

POSTS = "user,area,state,text\nu1,Ash,East,one #north\nu2,Oak,West,two #south\n"
SHARES = "area,a,b\nAsh,60,40\nOak,30,70\n"
CHECK = "check p.csv --text text --user user --bag area --proportions t.csv"
TERMS = "--terms --proportions tags.csv"
USUAL_FILES = {"p.csv": POSTS, "t.csv": SHARES, "tags.csv": "hashtag,a,b\n#north,60,40\n#south,30,70\n"}


def on(posts):
    return CHECK.replace("p.csv", posts)


def write(files):
    """A file is given as text, bytes, a data frame, a zip archive's members, or a function that makes it."""
    for name, content in files.items():
        path = Path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        if callable(content):
            content(path)
        elif isinstance(content, pd.DataFrame):
            {".parquet": content.to_parquet, ".csv": content.to_csv}[path.suffix](path, index=False)
        elif isinstance(content, dict):
            with ZipFile(path, "w") as archive:
                for member, text in content.items():
                    archive.writestr(member, text)
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())


def assert_joined(summary):
    """Two people, in bags of 60% and 30%."""
    source = summary["sources"][0]
    assert (source["bags"], source["matched_rows"]) == (2, 2)
    assert source["shares"]["a"] == pytest.approx({"mean": 0.45, "min": 0.3, "max": 0.6})


def assert_advises(message, advice):
    assert re.search(rf"{re.escape(advice)}(?![\w-])", message), message


def refuses(call, *advice):
    """Assert that a call fails, and gives this advice."""
    with pytest.raises((ValueError, TypeError, AttributeError, ImportError, ConnectionError)) as error:
        call()
    for piece in advice:
        assert_advises(str(error.value), piece)


def cases(table):
    """A test for each error of a table, whose entries are `follow`'s or `follow_calls`' arguments."""
    return pytest.mark.parametrize("case", table.values(), ids=table)


def follow_calls(refused, ways, right):
    """`ways` has, for each piece of advice, a call that follows it. `right` judges what that returns."""
    refuses(refused, *ways)
    for advice, followed in ways.items():
        assert right(followed()), advice


AS_SAID = ()


def follow(shell, files, command, ways, right=assert_joined):
    """Provoke an error, follow each piece of its advice in a copy of the folder, and give `right` the summary.

    `ways` has one step for each piece, or a tuple of them. A step is a dict of files to write; flags, which are added
    or replace their like; a new command; or a function in place of `right`. With no steps, the advice is the flags.
    """
    write(USUAL_FILES | files)
    message = shell(command, 2).err
    for advice, steps in ways.items():
        assert_advises(message, advice)
        with TemporaryDirectory() as folder, chdir(shutil.copytree(".", f"{folder}/copy")):
            _take(shell, command, steps if isinstance(steps, tuple) else [steps], advice, right)


def _take(shell, command, steps, advice, right):
    for step in steps or [advice]:
        if isinstance(step, dict):
            write(step)
        elif callable(step):
            right = step
        elif step.startswith("-"):
            for flag in (word for word in shlex.split(step) if word.startswith("-")):
                command = re.sub(rf" {flag}( (?!-)('[^']*'|\S+))?(?= |$)", "", command)
            command = f"{command} {step}"
        else:
            command = step
    right(shell(f"{command} --json").json)
