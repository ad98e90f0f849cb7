import json
import shlex
from contextlib import chdir
from types import SimpleNamespace

import pytest

from llpfast.cli import main
from llpfast.datasets import simulate_population


@pytest.fixture(scope="session")
def people():
    return simulate_population(600, 20, posts_per_person=10, bias=0, noise=0).to_frame()


@pytest.fixture(scope="session")
def new_people():
    return simulate_population(300, 20, posts_per_person=10, random_state=1).to_frame()


@pytest.fixture(scope="session")
def files(tmp_path_factory, people, new_people):
    """posts.csv, counts.csv, new.csv, and the default model trained on the first two."""
    folder = tmp_path_factory.mktemp("files")
    people.drop(columns="label").to_csv(folder / "posts.csv", index=False)
    new_people[["user", "text"]].to_csv(folder / "new.csv", index=False)
    counts = people.drop_duplicates("user").value_counts(["region", "label"]).unstack(fill_value=0)
    counts.to_csv(folder / "counts.csv")
    with chdir(folder):
        fit = "fit posts.csv --text text --user user --bag region --proportions counts.csv --classes cat,dog"
        assert main([*fit.split(), "-o", "model.llp"]) == 0
    return folder


@pytest.fixture
def shell(tmp_path, capsys, monkeypatch):
    """Run a command in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(command, code=0):
        capsys.readouterr()
        returned = main(shlex.split(command))
        out, err = capsys.readouterr()
        assert returned == code, err
        return SimpleNamespace(out=out, err=err, json=json.loads(out) if "--json" in command and not code else None)

    return run


@pytest.fixture
def run(shell, tmp_path, files):
    """Run a command in a folder that has copies of `files`."""
    for file in files.iterdir():
        (tmp_path / file.name).write_bytes(file.read_bytes())
    return shell
