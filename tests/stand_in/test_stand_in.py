"""Runs every check_*.py here. To run one alone, give its path to pytest."""

from pathlib import Path

from forked import python


def test_the_python_side_on_a_stand_in_device():
    # In a process of their own, since the device cannot be unregistered.
    checks = sorted(Path(__file__).parent.glob("check_*.py"))
    result = python("-m", "pytest", "-qp", "no:cacheprovider", *checks, FCL_EXT_BACKEND="")
    assert result.returncode == 0, result.stdout
