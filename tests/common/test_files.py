"""However a write ends, the folder holds one whole set of files and nothing else."""

import os
import signal
from itertools import count
from pathlib import Path

import pytest

from fcl_ext._common import files

OLD = {"a": "old", "b": "old", "stale": "old"}
NEW = {"a": "new", "b": "new", "c": "new"}

pytestmark = pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")


def contents(folder):
    return {path.name: path.is_file() and path.read_text() for path in folder.iterdir()}


def write_until(step, number, folder):
    """Replaces OLD in a child, which gets the signal before that step. Returns its exit code."""
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    steps = count()

    def signalled(function):
        def call(*args, **kwargs):
            if next(steps) == step:
                os.kill(os.getpid(), number)
            return function(*args, **kwargs)

        return call

    try:
        signal.signal(signal.SIGHUP, signal.SIG_DFL)
        for owner, name in [(os, "fsync"), (os, "replace"), (Path, "rename"), (os, "unlink")]:
            setattr(owner, name, signalled(getattr(owner, name)))
        files.write_files(folder, NEW, ["stale"])
        os._exit(0)
    finally:
        os._exit(1)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_a_signal_at_any_step_leaves_one_whole_set(number, tmp_path):
    outcomes = []
    for step in count():
        files.write_files(folder := tmp_path / str(step), OLD)
        if not (code := write_until(step, number, folder)):
            break
        assert code == -number
        if number == signal.SIGKILL:
            assert not {"old", "new"} <= set(contents(folder).values())
            for left in folder.glob(".fcl-*"):
                os.utime(left, (0, 0))  # A young and empty one could be a live writer's.
            files.recover(folder)
        outcomes.append(contents(folder))
    assert all(outcome in (OLD, NEW) for outcome in outcomes)
    assert (outcomes[0], outcomes[-1], contents(folder)) == (OLD, NEW, NEW)


def test_the_next_write_clears_up_but_overwrites_nothing_newer(tmp_path):
    files.write_files(tmp_path, OLD)
    write_until(5, signal.SIGKILL, tmp_path)
    assert not (tmp_path / "a").exists()
    (tmp_path / "a").write_text("the user's")
    (tmp_path / ".fcl-my_notes").mkdir()
    (tmp_path / ".fcl-my_notes" / "todo").touch()
    files.write_files(tmp_path, {"d": "next"})
    assert contents(tmp_path) == OLD | {"a": "the user's", "d": "next", ".fcl-my_notes": False}


def test_a_write_in_progress_is_left_alone(tmp_path):
    with files.staged(tmp_path, NEW) as new:
        files.write_files(tmp_path, {"d": "other"})
        files.commit(new)
    assert contents(tmp_path) == NEW | {"d": "other"}


def test_a_failure_changes_nothing(tmp_path):
    def pieces():
        yield "half"
        raise KeyboardInterrupt

    files.write_files(tmp_path, OLD)
    with pytest.raises(KeyboardInterrupt):
        files.write_files(tmp_path, {"a": "new", "b": pieces()}, ["stale"])
    (tmp_path / "c").mkdir()
    with pytest.raises(OSError, match="c is a folder"):
        files.write_files(tmp_path, NEW, ["stale"])
    assert contents(tmp_path) == OLD | {"c": False}
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
