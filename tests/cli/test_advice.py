import re
import sys
from pathlib import Path

import pytest

import llpfast
from llpfast import io
from llpfast.cli.advice import as_flags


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


def test_advice_works_from_python_and_from_the_shell(run):
    source = io.Groups("region", proportions=io.Proportions("counts.csv", classes="cat,dog"))
    with pytest.raises(ValueError, match="pass `user='user'`"):
        io.check(io.Inputs("posts.csv", text="text", sources=[source]))
    assert len(io.check(io.Inputs("posts.csv", text="text", sources=[source], user="user")).posts) == 600
    check = "check posts.csv --text text --bag region --proportions counts.csv --classes cat,dog"
    advice = re.search("pass (--user .*?) to", run(check, 2).err)[1]
    assert "600 people" in run(f"{check} {advice}").out


def test_a_missing_extra_gets_a_message_and_no_traceback(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    fit = "fit posts.csv --text text --user user --bag region --proportions counts.csv --classes cat,dog -o m.llp"
    assert "llpfast[embed]" in run(f"{fit} --encoder some/model", code=2).err
