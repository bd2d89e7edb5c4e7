"""New Python processes that need not import torch, which is most of what starting one costs.

Each is forked from one server, which has imported torch and nothing of fcl-ext. So variables that
torch reads at import, such as OMP_NUM_THREADS, cannot be changed for it.
"""

import multiprocessing
import os
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

_SERVER = multiprocessing.get_context("forkserver")
_SERVER.set_forkserver_preload(["torch", "pytest"])


def python(*arguments, cwd=None, **variables):
    """As ``subprocess.run`` of a script, of ``-m MODULE`` or of ``-c CODE``, with text captured."""
    return pythons([arguments], cwd=cwd, **variables)[0]


def pythons(commands, cwd=None, **variables):
    """Runs several at once, such as the ranks of a process group."""
    with tempfile.TemporaryDirectory() as folder:
        logs = [[Path(folder, f"{at}.{fd}") for fd in (1, 2)] for at in range(len(commands))]
        processes = [
            _SERVER.Process(target=_run, args=(command, cwd, os.environ | variables, files))
            for command, files in zip(commands, logs, strict=True)
        ]
        try:
            for process in processes:
                process.start()
            for process in processes:
                process.join(1800)
        finally:
            for process in filter(lambda each: each.is_alive(), processes):
                process.kill()
        return [
            subprocess.CompletedProcess(command, process.exitcode, *map(Path.read_text, files))
            for command, process, files in zip(commands, processes, logs, strict=True)
        ]


def _run(command, cwd, environment, files):
    for descriptor, path in enumerate(files, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), descriptor)
    os.environ.clear()
    os.environ.update(environment)
    if cwd:
        os.chdir(cwd)
        sys.path.insert(0, os.getcwd())
    first, *rest = map(str, command)
    sys.argv = rest if first in ("-c", "-m") else [first, *rest]
    if first == "-c":
        exec(rest[0], {"__name__": "__main__"})
    elif first == "-m":
        runpy.run_module(rest[0], run_name="__main__", alter_sys=True)
    else:
        runpy.run_path(first, run_name="__main__")
