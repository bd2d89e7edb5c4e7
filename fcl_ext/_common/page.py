"""Renders one self-contained HTML page from a template that extends page.html."""

import base64
import hashlib
import itertools
import math
from importlib.resources import files
from typing import Any

import jinja2
from markupsafe import Markup
from matplotlib.figure import Figure

from fcl_ext._common.svg import to_svg

_FRAME = "fcl_ext._common"


def render(package: str, template: str, **context: Any) -> str:
    """Fills in one of the package's ``templates``, and escapes everything in `context`.

    The `svg` filter inlines a matplotlib figure.
    """
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.PackageLoader(each) for each in (package, _FRAME)]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    keys = itertools.count()

    def svg(figure: Figure) -> Markup:
        return Markup(to_svg(figure, str(next(keys))))  # matplotlib escapes the figure's text

    environment.filters.update(svg=svg, number=number, count="{:,}".format, percent="{:.0%}".format)
    script = _asset("page.js")
    # The page's policy lets this one script run, and nothing be fetched.
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return environment.get_template(template).render(
        style=Markup(_asset("page.css")), script=Markup(script), script_hash=digest, **context
    )


def number(value: float, beside: float | None = None) -> str:
    """Three significant digits, or as many as tell the value from the one beside it."""
    if not value:
        return "0"
    digits = 3
    if beside is not None and beside != value:
        digits = min(max(3, _magnitude(value) - _magnitude(value - beside) + 2), 10)
    if 1e-3 <= abs(value) < 1e12:
        text = f"{value:,.{max(0, digits - 1 - _magnitude(value))}f}"
    else:
        text = f"{value:.{digits - 1}e}"
    return text.replace("-", "−")


def _magnitude(value: float) -> int:
    return math.floor(math.log10(abs(value)))


def _asset(name: str) -> str:
    return (files(_FRAME) / "templates" / name).read_text(encoding="utf-8")
