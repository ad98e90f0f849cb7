import os
import stat

import pytest

from llpfast.io.tables.atomic import atomic_output, check_output


def test_a_failure_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_output(path) as partial:
        partial.write_text("half")
        raise KeyboardInterrupt
    assert path.read_text() == "old"
    assert os.listdir(tmp_path) == ["out.csv"]


def test_permissions_are_those_of_a_plain_write(tmp_path):
    plain, new, private = tmp_path / "plain", tmp_path / "new", tmp_path / "private"
    plain.write_text("")
    private.touch(0o600)
    for path in (new, private):
        with atomic_output(path) as partial:
            partial.write_text("new")
        assert path.read_text() == "new"
    assert new.stat().st_mode == plain.stat().st_mode
    assert stat.S_IMODE(private.stat().st_mode) == 0o600


def test_a_link_is_written_through(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "real")
    with atomic_output(tmp_path / "link") as partial:
        partial.write_text("new")
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "real").read_text() == "new"


@pytest.mark.parametrize("name", ["posts.csv", "sub/../posts.csv", "soft", "hard"])
def test_an_input_is_refused_under_any_name(tmp_path, name):
    source = tmp_path / "posts.csv"
    source.touch()
    (tmp_path / "sub").mkdir()
    (tmp_path / "soft").symlink_to(source)
    (tmp_path / "hard").hardlink_to(source)
    with pytest.raises(ValueError, match="would overwrite"):
        check_output(tmp_path / name, [source])


@pytest.mark.parametrize(
    ("name", "message"),
    [("missing/out", "does not exist"), (".", "folder"), ("pipe", "device"), ("x" * 300, "too long")],
)
def test_unwritable_paths_are_refused(tmp_path, name, message):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(ValueError, match=message):
        check_output(tmp_path / name)
