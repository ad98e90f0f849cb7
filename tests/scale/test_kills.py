"""Who can read what the commands write, and what a signal, a second run or an unhelpful disk leaves of it."""

import errno
import fcntl
import json
import os
import signal
import stat
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

from llpfast import load
from llpfast.cli import main
from llpfast.io.store import build_store, checkpoint
from llpfast.io.tables import scratch
from llpfast.io.tables.atomic import atomic_output

FIT = "fit posts --text text --user user --bag region --proportions shares.csv --model LR --max-iter 3 -o model.llp"
PREDICT = "predict model.llp posts -o posts/out.csv"

# Forked children, so that the imports are paid once. Each stops itself while its unfinished file has content.
STOPPER = """
import json, os, signal, sys
from pathlib import Path
import llpfast.cli.commands
from llpfast.cli import main

def attempt(command, pattern, number):
    def watch(event, details):
        nonlocal pattern
        if event in ("open", "os.rename") and pattern:
            sought, pattern = pattern, None
            if any(path.stat().st_size for path in Path().glob(sought)):
                os.kill(os.getpid(), signal.SIGSTOP)
            else:
                pattern = sought
    if not (child := os.fork()):
        sys.addaudithook(watch)
        os._exit(main(command.split()))
    assert os.WIFSTOPPED(os.waitpid(child, os.WUNTRACED)[1])
    os.kill(child, number)
    os.kill(child, signal.SIGCONT)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return code, {str(path): path.stat().st_mode & 0o777 for path in Path().glob(str(Path(pattern).parent))}

print(json.dumps([attempt(*case) for case in json.loads(sys.argv[1])]))
"""


def run(command):
    return main(command.split())


def mode(path):
    return stat.S_IMODE(os.stat(path).st_mode)


def refuse(code):
    def refused(*args, **kwargs):
        raise OSError(code, os.strerror(code))

    return refused


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def test_signals_leave_nothing_and_a_rerun_removes_what_sigkill_left(inputs, client, tmp_path, monkeypatch):
    Path("tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "tmp"))
    assert run(FIT) == 0
    on_cluster = f"{FIT} --scheduler {client.scheduler.address}"
    jobs = [
        (PREDICT, f"posts/{scratch.PREFIX}*/partial.csv"),
        (f"{FIT} --work-dir work", "work/_llpfast_posts_draft/posts"),
        (on_cluster, f"tmp/{scratch.PREFIX}*/_llpfast_posts_draft/posts"),
    ]
    cases = [(*job, number) for job in jobs for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGKILL)]
    stopper = subprocess.run([sys.executable, "-c", STOPPER, json.dumps(cases)], capture_output=True, text=True)
    assert stopper.returncode == 0, stopper.stderr
    for (*_, number), (code, left) in zip(cases, json.loads(stopper.stdout.splitlines()[-1]), strict=True):
        assert code == -number
        assert list(left.values()) == [0o700] * (number == signal.SIGKILL)
    assert not Path("posts/out.csv").exists()
    assert [run(command) for command, _ in reversed(jobs)] == [0, 0, 0]
    assert not [*Path().rglob(f"{scratch.PREFIX}*"), *Path().rglob("*_draft")]


def test_a_programs_own_signal_handlers_stay(tmp_path):
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)  # as under nohup
    try:
        with atomic_output(tmp_path / "out") as partial:
            signal.raise_signal(signal.SIGHUP)
            partial.write_text("whole")
        assert (signal.getsignal(signal.SIGHUP), signal.getsignal(signal.SIGTERM)) == (signal.SIG_IGN, signal.SIG_DFL)
    finally:
        signal.signal(signal.SIGHUP, before)
    assert (tmp_path / "out").read_text() == "whole"


@pytest.mark.parametrize("has_locks", [True, False])
def test_a_running_writers_folder_is_not_taken_for_abandoned(tmp_path, monkeypatch, has_locks):
    if not has_locks:
        monkeypatch.setattr(fcntl, "flock", refuse(errno.ENOLCK))
    old = tmp_path / f"{scratch.PREFIX}old"
    old.mkdir()
    (old / ".lock").touch()
    for path in (old / ".lock", old):
        os.utime(path, (0, 0))
    with atomic_output(tmp_path / "a") as first, atomic_output(tmp_path / "b") as second:
        first.write_text("a")
        second.write_text("b")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a": "a", "b": "b"}


@pytest.mark.parametrize(
    ("guarded", "guard", "expected"), [("posts/1.csv", 0o600, 0o600), ("posts", 0o750, 0o640), ("posts", 0o755, 0o644)]
)
def test_outputs_are_no_more_readable_than_the_posts(inputs, guarded, guard, expected):
    Path(guarded).chmod(guard)
    Path("out.csv").touch()
    assert run(f"{FIT} --report report.html") == run("predict model.llp posts -o out.csv") == 0
    assert [mode(name) for name in ("model.llp", "report.html", "out.csv")] == [expected] * 3


def test_a_replaced_file_keeps_its_group_and_no_other_group_gains(tmp_path, monkeypatch):
    groups = {12345} if os.geteuid() == 0 else set(os.getgroups()) - {os.getegid()}
    if not groups:
        pytest.skip("needs a second group")
    shared, new = tmp_path / "shared", tmp_path / "new"
    shared.touch()
    shared.chmod(0o660)
    os.chown(shared, -1, min(groups))
    for path in (shared, new):
        with atomic_output(path, [shared]):
            pass
    assert (shared.stat().st_gid, mode(shared), mode(new)) == (min(groups), 0o660, 0o600)
    monkeypatch.setattr(os, "chown", refuse(errno.EPERM))
    with atomic_output(shared):
        pass
    assert mode(shared) == 0o600


def test_a_disk_that_refuses_modes_and_locks_still_gets_a_private_model(inputs, monkeypatch):
    Path("posts/0.csv").chmod(0o600)
    Path("model.llp").touch()
    for module, name, code in [(os, "chmod", errno.EPERM), (os, "chown", errno.EPERM), (fcntl, "flock", errno.ENOSYS)]:
        monkeypatch.setattr(module, name, refuse(code))
    assert run(f"{FIT} --work-dir work") == 0
    assert load("model.llp").classes_.tolist() == ["cat", "dog"]
    assert mode("model.llp") == 0o600
    assert sorted(os.listdir("work")) == [f"_llpfast_{name}" for name in ("checkpoints", "locks", "posts", "store")]


def test_a_folder_is_synced_after_each_rename_into_it(tmp_path, monkeypatch):
    seen = []

    def fsync(descriptor):
        if os.path.samestat(os.fstat(descriptor), tmp_path.stat()):
            seen.append(set(os.listdir(tmp_path)))
            raise OSError(errno.EINVAL, "Some disks cannot.")

    monkeypatch.setattr(os, "fsync", fsync)
    with atomic_output(tmp_path / "out"):
        pass
    build_store(tmp_path, np.eye(3))
    assert seen == [{"out"}, {"out", "_llpfast_locks", "_llpfast_store"}]


def test_a_run_that_ends_leaves_the_checkpoints_of_one_that_goes_on(tmp_path):
    with checkpoint(tmp_path) as first:
        first.record("key", [np.ones(3)])
        with checkpoint(tmp_path):
            pass
        assert first.recall("key")[0].tolist() == [1, 1, 1]
    assert not os.listdir(first.path)


def test_a_run_waits_aloud_for_another_that_is_building(tmp_path, caplog):
    build_store(tmp_path, np.eye(3))
    with open(tmp_path / "_llpfast_locks/_llpfast_store") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        threading.Timer(0.5, held.close).start()
        assert build_store(tmp_path, np.eye(3)).reused
    assert "Waiting for another run" in caplog.text


SHARERS = """
import os, sys
import numpy as np
from llpfast.io.store import build_store, checkpoint
from llpfast.io.tables.atomic import atomic_output

def work(own):
    for turn in range(150):
        with checkpoint(".") as journal, atomic_output(f"out{own}") as partial:
            for key in "abcdefgh":
                journal.record(key, [np.ones(1)])
            if turn % 15 == 0:
                assert build_store(".", np.eye(2 + own)).shape[0] == 2 + own
            partial.write_text(str(turn))

child = os.fork()
work(bool(child))
sys.exit(child and os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
"""


def test_two_processes_share_a_work_folder(tmp_path):
    sharers = subprocess.run([sys.executable, "-c", SHARERS], cwd=tmp_path, capture_output=True, text=True)
    assert sharers.returncode == 0, sharers.stderr
    assert "Warning" not in sharers.stderr
    assert [path.read_text() for path in tmp_path.glob("out*")] == ["149", "149"]
