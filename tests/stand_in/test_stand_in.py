import os
import subprocess
import sys
from pathlib import Path


def test_the_python_side_on_a_stand_in_device():
    # In a process of its own, since the device cannot be unregistered.
    command = [sys.executable, "-m", "pytest", "-q", Path(__file__).with_name("checks.py")]
    environment = os.environ | {"FCL_EXT_BACKEND": ""}
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
