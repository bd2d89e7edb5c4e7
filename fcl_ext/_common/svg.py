"""Figures as SVG elements that can share a page."""

import io
import warnings
from xml.etree import ElementTree

import matplotlib
import matplotlib.figure

from fcl_ext._common.figures import style

_SVG = "http://www.w3.org/2000/svg"
_NOT_IN_XML = dict.fromkeys(
    [*range(9), 11, 12, *range(14, 32), *range(0xD800, 0xE000), 0xFFFE, 0xFFFF]
)
# Inside HTML, SVG is understood only with these prefixes.
ElementTree.register_namespace("", _SVG)
ElementTree.register_namespace("xlink", "http://www.w3.org/1999/xlink")


def to_svg(figure: matplotlib.figure.Figure, key: str) -> str:
    """An <svg> element whose ids, given a key of its own, no other figure of the page has."""
    stream = io.StringIO()
    unsigned = dict.fromkeys(["Creator", "Date", "Format", "Type"])
    with style(), matplotlib.rc_context({"svg.hashsalt": key}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(stream, format="svg", dpi=150, metadata=unsigned, transparent=True)
    svg = ElementTree.fromstring(stream.getvalue().translate(_NOT_IN_XML))
    for group in svg.iter(f"{{{_SVG}}}g"):
        group.attrib.pop("id", None)
    for path in svg.iter(f"{{{_SVG}}}path"):
        path.set("d", " ".join(map(_rounded, path.get("d", "").split())))
    return ElementTree.tostring(svg, "unicode")


def _rounded(word: str) -> str:
    return word if word.isalpha() else f"{round(float(word), 2):.12g}"
