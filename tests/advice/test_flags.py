"""Messages name Python's parameters, and the command line shows them as flags."""

import re
import sys
from pathlib import Path

import pytest

import llpfast
from llpfast import io
from llpfast.cli.advice import as_flags
from tests.advice.cases import CHECK, POSTS, USUAL_FILES, assert_joined, refuses, write


def test_only_the_command_line_names_flags():
    package = Path(llpfast.__file__).parent
    for path in package.rglob("*.py"):
        if path.parent.name != "cli":
            assert not re.findall(r"(?<![\w-])--[a-z][\w-]+", path.read_text(encoding="utf-8")), path


@pytest.mark.parametrize(
    ("python", "shell"),
    [
        ("`user='the author'` or `user=False`", "--user 'the author' or --no-user"),
        ("`Reader(quotes=False)`, `Reader(decimal=',')`", "--no-quotes, --decimal ,"),
        ("`where={'year': 2020, 'office': 'Mayor'}`", "--where year=2020,office=Mayor"),
        ("`sum=True`, `centers_key`, `Groups`", "--sum, --centers-key, --bag"),
        ("`share` does", "`llpfast share` does"),
        ("`n_threads=2`, `user=(`, `max`", "`n_threads=2`, `user=(`, `max`"),
    ],
)
def test_parameters_become_flags(python, shell):
    assert as_flags(python) == shell


def test_python_is_advised_in_its_own_words(shell):
    write(USUAL_FILES | {"p.csv": POSTS + "u1,Ash,East,again\n"})
    source = io.Groups("area", proportions=io.Proportions("t.csv"))
    refuses(lambda: io.check(io.Inputs("p.csv", text="text", sources=[source])), "pass `user='user'`")
    assert_joined(io.check(io.Inputs("p.csv", text="text", sources=[source], user="user")).to_dict())


def test_a_missing_extra_gets_a_message_and_no_traceback(shell, monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    write(USUAL_FILES)
    assert "llpfast[embed]" in shell(f"{CHECK.replace('check', 'fit')} -o m.llp --encoder some/model", code=2).err
