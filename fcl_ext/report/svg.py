"""Figures as SVG elements that can share a page."""

import io
import re
import warnings

import matplotlib
import matplotlib.figure

from fcl_ext._figures import style


def to_svg(figure: matplotlib.figure.Figure, key: str) -> str:
    """An <svg> element whose ids, given a key of its own, no other figure of the page has."""
    stream = io.StringIO()
    unsigned = dict.fromkeys(["Creator", "Date", "Format", "Type"])
    with style(), matplotlib.rc_context({"svg.hashsalt": key}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(stream, format="svg", dpi=150, metadata=unsigned, transparent=True)
    svg = stream.getvalue()
    svg = re.sub(r'<g id="[^"]*"', "<g", svg[svg.index("<svg") :])
    return re.sub(r'(<path d=")([^"]*)', lambda path: path[1] + _compact(path[2]), svg)


def _compact(outline: str) -> str:
    return " ".join(re.sub(r"(\.\d\d)\d+", r"\1", outline).split())
