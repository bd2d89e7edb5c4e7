"""Writes files so that no failure or kill leaves half a file, or half of a set of them."""

import os
import shutil
import signal
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

# Bytes, or text, which may come in pieces.
Content = bytes | Iterable[str]

# A hidden folder holds a write in progress. Files are written to "new", those that they replace
# move to "old", and "new" then becomes "ready". Its writer holds "lock" for as long as it lives.
_PREFIX = ".fcl-"
_STAGES = {"new", "old", "ready"}


def check_folder(folder: Path) -> None:
    """Fails before the work, not after it, where nothing could be written."""
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not existing.is_dir():
        raise ValueError(f"cannot write to {folder}: {existing} is a file, not a folder")
    if not os.access(existing, os.W_OK):
        raise ValueError(f"cannot write to {folder}: no permission")


def write_files(
    folder: Path, contents: Mapping[str, Content], obsolete: Iterable[str] = ()
) -> None:
    """Replaces the named files, whoever wrote them, and removes the obsolete ones: all or none."""
    with staged(folder, contents) as new:
        commit(new, obsolete)


@contextmanager
def staged(folder: Path, contents: Mapping[str, Content]) -> Iterator[Path]:
    """Writes the files to a hidden folder, which it yields. Without ``commit`` they are dropped."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        recover(folder)
        staging = Path(tempfile.mkdtemp(dir=folder, prefix=_PREFIX))
        with _on_termination(lambda: _close(staging)), _held(staging):
            (staging / "new").mkdir()
            for name, content in contents.items():
                write_file(staging / "new" / name, content)
            yield staging / "new"
    except OSError as error:
        raise OSError(f"cannot write {', '.join(contents)} to {folder}: {error}") from error


def write_file(path: Path, content: Content) -> None:
    with path.open("wb") as file:
        for piece in [content] if isinstance(content, str | bytes) else content:
            # A file name in a foreign encoding reaches the text as lone surrogates.
            file.write(piece if isinstance(piece, bytes) else piece.encode(errors="replace"))
        file.flush()
        os.fsync(file.fileno())


def commit(new: Path, obsolete: Iterable[str] = ()) -> None:
    """Makes way for the staged files, which take their places when ``staged`` ends."""
    staging, folder, written = new.parent, new.parent.parent, os.listdir(new)
    names = {*written, *obsolete}
    if len(names) == len(written) == 1:
        # In a single step, so that a reader always finds the file.
        os.replace(new / written[0], folder / written[0])
        return
    (staging / "old").mkdir()
    for name in sorted(names):
        if not (folder / name).is_dir():
            with suppress(FileNotFoundError):
                os.replace(folder / name, staging / "old" / name)
        elif name in written:
            raise IsADirectoryError(f"{folder / name} is a folder")
    new.rename(staging / "ready")


def recover(folder: Path) -> None:
    """Finishes or undoes the writes of processes that were killed."""
    for staging in folder.glob(_PREFIX + "?" * 8):
        # It may be another user's, or its writer may be alive.
        with suppress(OSError):
            stages = set(os.listdir(staging)) - {"lock"}
            is_starting = not stages and time.time() - staging.stat().st_mtime < 60
            if stages <= _STAGES and not is_starting:
                with _held(staging, timeout=0):
                    pass


@contextmanager
def _held(staging: Path, timeout: float = -1) -> Iterator[None]:
    try:
        with FileLock(staging / "lock", timeout=timeout):
            try:
                yield
            finally:
                _close(staging)
    finally:
        # NFS keeps the folder of an open file.
        with suppress(OSError):
            staging.rmdir()


def _close(staging: Path) -> None:
    """Puts one whole set in place, the new one if it is ready. It overwrites nothing."""
    for path in (staging / ("ready" if (staging / "ready").exists() else "old")).glob("*"):
        if not os.path.lexists(staging.parent / path.name):
            path.rename(staging.parent / path.name)
    # In this order, since "old" without "ready" would be put back.
    for stage in ("old", "new", "ready"):
        with suppress(FileNotFoundError):
            shutil.rmtree(staging / stage)
    shutil.rmtree(staging, ignore_errors=True)


@contextmanager
def _on_termination(clean_up: Callable[[], None]) -> Iterator[None]:
    """Cleans up before a signal ends the process. A handler that the program has set stays."""

    def terminate(number: int, _: object) -> None:
        try:
            clean_up()
        finally:
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
            raise SystemExit(128 + number)  # A container's first process outlives the signal.

    may_handle = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGTERM, signal.SIGHUP) if may_handle else ()
    fatal = [number for number in numbers if signal.getsignal(number) == signal.SIG_DFL]
    for number in fatal:
        signal.signal(number, terminate)
    try:
        yield
    finally:
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)
