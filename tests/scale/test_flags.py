"""--work-dir and --scheduler."""

import json
import socket
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

from llpfast import load
from llpfast.cli import main
from llpfast.datasets import simulate_population
from llpfast.distributed import cluster

FIT = "fit posts --text text --user user --bag region --proportions shares.csv --model LRB --max-iter 5"
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs signals and resource limits")


def run(command):
    return main(command.split())


@pytest.fixture(params=["--work-dir", "--scheduler"])
def flag(request):
    if request.param == "--work-dir":
        return "--work-dir work"
    return f"--scheduler {request.getfixturevalue('client').scheduler.address}"


def test_the_model_is_the_one_from_memory(inputs, flag):
    pd.DataFrame({"text": ["kitten purring", "puppy barking"], "label": ["cat", "dog"]}).to_csv("labels.csv")
    for name, flags in (("memory", ""), ("large", flag)):
        assert run(f"{FIT} --labels labels.csv --mask user -o {name}.llp --report {name}.html {flags}") == 0
        assert run(f"predict {name}.llp posts -o {name}.csv") == 0
    pd.testing.assert_frame_equal(pd.read_csv("large.csv"), pd.read_csv("memory.csv"), atol=1e-5)
    assert load("large.llp")[0].mask == load("memory.llp")[0].mask
    assert b"user1" not in Path("large.llp").read_bytes()


def test_a_few_labels_alone_teach_as_much_as_in_memory(inputs, flag):
    people, others = simulate_population(1500), simulate_population(1000, random_state=1)
    people.to_frame().to_csv("people.csv")
    people.to_frame().drop_duplicates("user")[["user", "label"]][:40].to_csv("labels.csv")
    fit = "fit people.csv --text text --user user --labels labels.csv"
    assert run(f"{fit} -o memory.llp") == run(f"{fit} -o large.llp {flag}") == 0
    memory, large = (load(f"{name}.llp").score(others.posts, others.labels) for name in ("memory", "large"))
    assert large > max(memory - 0.03, 0.8)


def test_numeric_features(inputs, flag):
    inputs.assign(size=inputs["text"].str.len(), cats=inputs["text"].str.count("kitten")).to_csv("table.csv")
    fit = FIT.replace("posts --text text", "table.csv --features size,cats")
    assert run(f"{fit} -o memory.llp") == run(f"{fit} -o large.llp {flag}") == 0
    assert_allclose(load("large.llp").coef_, load("memory.llp").coef_, atol=1e-7)
    assert list(load("large.llp").feature_names_in_) == ["size", "cats"]


def test_the_default_model_reads_text_beside_other_columns(inputs, flag):
    codes = inputs["text"].str.len().mod(5).map("0{}".format)
    inputs.assign(size=inputs["text"].str.len().where(codes != "01"), zip=codes).to_csv("table.csv")
    fit = FIT.split("--model")[0].replace("posts --text", "table.csv --features size,zip --text")
    for name, flags in (("memory", ""), ("large", flag)):
        assert run(f"{fit} -o {name}.llp {flags}") == run(f"predict {name}.llp table.csv -o {name}.csv") == 0
    assert load("large.llp")[0].kinds_ == {"text": "text", "size": "number", "zip": "category"}
    pd.testing.assert_frame_equal(pd.read_csv("large.csv"), pd.read_csv("memory.csv"), atol=0.02)


def test_mistakes_get_a_message(inputs, capsys, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.2)
    Path("words.csv").write_text("phrase,label\nkitten,cat\npuppy,dog\n")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        for command, message in [
            (f"{FIT} --scheduler tcp://127.0.0.1:{deaf.getsockname()[1]}", "No Dask scheduler answers"),
            (f"{FIT} --work-dir shares.csv", "Cannot work in shares.csv"),
            (f"{FIT.split('--model')[0]} --keywords words.csv --work-dir work", "--keywords needs the text in memory"),
        ]:
            assert run(f"{command} -o model.llp") == 2
            assert message in capsys.readouterr().err


# Each child is forked with everything imported, and gets SIGKILL just before its n-th change to the file system.
KILLER = """
import glob, os, signal, sys
from llpfast.cli import main

def attempt(n):
    def watch(event, details):
        nonlocal n
        if event in ("os.rename", "os.remove", "os.mkdir") or (event == "open" and details[2] & os.O_CREAT):
            n -= 1
            if not n:
                os.kill(os.getpid(), signal.SIGKILL)
    if not (child := os.fork()):
        sys.addaudithook(watch)
        os._exit(main(sys.argv[1:]))
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])

main([*sys.argv[1:], "-o", "whole.llp", "--work-dir", "other"])
codes = []
while 0 not in codes and len(glob.glob("work/_llpfast_checkpoints/*")) < 3:
    codes.append(attempt(5 + 4 * len(codes)))
print(set(codes), len(codes) > 5, file=sys.stderr)
"""


@posix
def test_a_fit_that_is_killed_again_and_again_resumes_to_the_same_file(inputs, capsys):
    command = f"{FIT} -o model.llp --work-dir work"
    killer = subprocess.run([sys.executable, "-c", KILLER, *command.split()], capture_output=True, text=True)
    assert killer.stderr.splitlines()[-1] == "{-9} True", killer.stderr
    assert not Path("model.llp").exists()
    assert run(f"{command} --json") == 0
    assert any("Resumed" in note for note in json.loads(capsys.readouterr().out)["notes"])
    assert Path("model.llp").read_bytes() == Path("whole.llp").read_bytes()


@posix
def test_a_disk_that_fills_gives_a_message_and_a_rerun_succeeds(inputs, capsys):
    import resource

    command, limits = f"{FIT} -o model.llp --work-dir work", resource.getrlimit(resource.RLIMIT_FSIZE)
    assert run(f"{FIT} -o whole.llp --work-dir other") == 0
    for name in ("posts/posts", "store/matrix"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (Path(f"other/_llpfast_{name}").stat().st_size // 2, limits[1]))
        try:
            code = run(command)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert code == 2
        assert "File too large" in capsys.readouterr().err
        assert run(f"{command} --min-size 10000") == 2  # gets as far as the join
    assert not Path("model.llp").exists()
    assert run(command) == 0
    assert Path("model.llp").read_bytes() == Path("whole.llp").read_bytes()
