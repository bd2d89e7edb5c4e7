"""The look shared by all plots, in notebooks and in pages."""

import functools
import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, ParamSpec, TypeVar

import matplotlib
import matplotlib.figure
from matplotlib.ticker import MaxNLocator

INK, MUTED, ACCENT, NEUTRAL = "#1f2937", "#5b6472", "#d9480f", "#7b8794"
DIVERGING = "RdBu_r"

_STYLE: dict[Any, Any] = {
    "font.size": 9,
    "text.color": INK,
    "axes.edgecolor": "#c5cbd3",
    "axes.labelcolor": MUTED,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 9.5,
    "axes.formatter.limits": (-4, 6),
    "xtick.color": "#c5cbd3",
    "ytick.color": "#c5cbd3",
    "xtick.labelcolor": MUTED,
    "ytick.labelcolor": MUTED,
    "legend.frameon": False,
    # Names come from the user's table: "cost in $ or $" is not a formula.
    "text.parse_math": False,
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    # As text, names can be searched for, and the browser's fonts cover every script.
    "svg.fonttype": "none",
}

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


@contextmanager
def style() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE):
        yield


def styled(draw: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Draws in the shared style and leaves the caller's matplotlib settings alone."""
    return functools.wraps(draw)(style()(draw))


class Figure(matplotlib.figure.Figure):
    """Shows itself in a notebook without pyplot, which would keep every figure alive."""

    def draw(self, renderer: Any) -> None:
        with style():  # ticks are made only now
            super().draw(renderer)

    def _repr_png_(self) -> bytes:
        picture = io.BytesIO()
        self.savefig(picture, format="png", dpi=110)
        return picture.getvalue()


def few_ticks(count: int = 5) -> MaxNLocator:
    return MaxNLocator(count, steps=[1, 2, 5, 10])


def category_colour(index: int) -> Any:
    """Eighteen colours, the strong ones first, without the greys that stand for 'the rest'."""
    order = [0, 2, 4, 6, 8, 10, 12, 16, 18, 1, 3, 5, 7, 9, 11, 13, 17, 19]
    return matplotlib.colormaps["tab20"](order[index % len(order)])


def shorten(name: object, most: int = 28) -> str:
    """Cuts the middle, since long names often differ only at their ends."""
    text = str(name)
    tail = most // 3
    return text if len(text) <= most else f"{text[: most - tail - 1]}…{text[-tail:]}"
