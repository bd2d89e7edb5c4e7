"""One line on the terminal that says what the command is doing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm


@contextmanager
def stage(name: str, measured: bool = False) -> Iterator[Callable[[float], object]]:
    """Yields a function that takes the share done. Shows nothing unless stderr is a terminal."""
    style = "{desc} {percentage:3.0f}% {bar} {remaining}" if measured else "{desc}..."
    with tqdm(desc=name, total=1, bar_format=style, leave=False, disable=None) as bar:
        yield lambda done: bar.update(done - bar.n)
