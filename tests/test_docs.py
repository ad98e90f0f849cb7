"""The manual's `python` and `sh` blocks run, and print what the `text` block after them shows.

A page's blocks share a folder and a namespace. `bash` blocks, which install or build, are not run, nor are the
benchmarks. In an output, `...` stands for any text, and numbers may differ a little. With LLPFAST_WRITE_OUTPUTS=1,
an output that no longer holds is rewritten. The docstrings' examples run too.
"""

import doctest
import importlib
import os
import re
import subprocess
import sysconfig
from pathlib import Path

import pytest

import llpfast

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(page for page in ROOT.glob("docs/**/*.md") if page.parent.name != "benchmarks")]
EXAMPLE = re.compile(r"^```(python|sh)\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.MULTILINE | re.DOTALL)
NUMBER = re.compile(r"(-?\d+(?:,\d{3})*(?:\.\d+)?)")


def close(shown, found):
    """Within a tenth; or within five points, for a share or a percentage."""
    value = float(shown.replace(",", ""))
    slack = 0.05 if "." in shown and abs(value) <= 1 else 5 if abs(value) >= 10 else 0
    return float(found.replace(",", "")) == pytest.approx(value, rel=0.1, abs=slack)


def agrees(shown, printed):
    parts = NUMBER.split(" ".join(shown.split()))
    words = (".*?".join(map(re.escape, re.split(r",? ?\.\.\. ?", part))) for part in parts[::2])
    match = re.fullmatch(NUMBER.pattern.join(words), " ".join(printed.split()))
    return bool(match) and all(map(close, parts[1::2], match.groups()))


def test_outputs_may_differ_in_small_numbers_and_elided_text_only():
    shown = "cat 20.9% of 1,000 rows, p = 0.01: kitten, ..."
    assert agrees(shown, "cat  22.0% of 1,000 rows, p = 0.03:\nkitten, yarn")
    for old, new in [("20.9", "30.9"), ("0.01", "0.20"), ("1,000", "2,000"), ("cat", "dog"), ("kitten", "yarn")]:
        assert not agrees(shown, shown.replace(old, new))


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if EXAMPLE.search(page.read_text(encoding="utf-8"))],
    ids=lambda page: f"{page.parent.name}-{page.stem}" if page.parent != ROOT else page.stem,
)
def test_examples_print_what_is_shown(page, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    namespace = {"__name__": "__main__"}
    for example in EXAMPLE.finditer(page.read_text(encoding="utf-8")):
        language, code, shown = example.groups()
        if language == "sh":
            subprocess.run(["bash", "-euc", code], check=True)
        else:
            exec(compile(code, page.name, "exec"), namespace)
        printed = capfd.readouterr().out
        if shown is not None and not agrees(shown, printed):
            assert os.environ.get("LLPFAST_WRITE_OUTPUTS"), f"{code}\nprinted\n\n{printed}\nin place of\n\n{shown}"
            rewritten = f"```{language}\n{code}```\n\n```text\n{re.sub(r'(?m) +$', '', printed)}```"
            page.write_text(page.read_text(encoding="utf-8").replace(example[0], rewritten), encoding="utf-8")


def modules_with_examples():
    package = Path(llpfast.__file__).parent
    paths = [path for path in sorted(package.rglob("*.py")) if ">>> " in path.read_text(encoding="utf-8")]
    names = [".".join(path.relative_to(package.parent).with_suffix("").parts) for path in paths]
    return [name.removesuffix(".__init__") for name in names]


@pytest.mark.parametrize("name", modules_with_examples())
def test_docstring_examples(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    failed, attempted = doctest.testmod(importlib.import_module(name), optionflags=flags, verbose=False)
    assert attempted and not failed


def test_the_api_reference_lists_every_top_level_name():
    listed = (ROOT / "docs/reference/api.md").read_text(encoding="utf-8").split()
    assert [name for name in llpfast.__all__ if f"llpfast.{name}" not in listed] == []
