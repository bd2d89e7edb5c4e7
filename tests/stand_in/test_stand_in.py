"""Runs every check_*.py here. To run one alone, give its path to pytest."""

import os
import subprocess
import sys
from pathlib import Path


def test_the_python_side_on_a_stand_in_device():
    # In a process of their own, since the device cannot be unregistered.
    checks = sorted(Path(__file__).parent.glob("check_*.py"))
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *checks]
    environment = os.environ | {"FCL_EXT_BACKEND": ""}
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
