"""The ways in which one cell can spell a number or a gap."""

import re
import unicodedata
from typing import NamedTuple

import numpy as np

_BLANKS = ("", "?", "-", "--", "–", "—", ".", "..")
_GAP_WORDS = ("na", "n/a", "n.a.", "<na>", "nan", "null", "none", "\\n")
_ERRORS = ("#n/a", "#nv", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!")
GAPS = frozenset(_BLANKS + _GAP_WORDS + _ERRORS)
_WORDS = {"true": "1", "false": "0", "inf": "1e999", "+inf": "1e999", "-inf": "-1e999"}
_WORDS |= {"infinity": "1e999", "-infinity": "-1e999", "∞": "1e999"}
_CELL = re.compile(
    r"(?P<open>\()?(?P<sign>[-+]?) ?(?P<currency>[$€£¥]?) ?(?P<late_sign>-?)"
    r"(?P<digits>[.,]?[0-9]+(?:[.,' ][0-9]+)*[.,]?)(?P<exponent>e[-+]?[0-9]+)?"
    r"(?P<minus>-?) ?(?P<unit>[%‰$€£¥]|°?[^\W\d_]{1,5}[23]?(?:/[^\W\d_]{1,3}[23]?)?|°)?(?(open)\))"
)
_DIGITS = {
    ".": re.compile(r"(?:[0-9]*|[1-9][0-9]{0,2}(?:(?:,[0-9]{2})*(?:[,' ][0-9]{3})+))(?:\.[0-9]*)?"),
    ",": re.compile(r"(?:[0-9]*|[1-9][0-9]{0,2}(?:[.' ][0-9]{3})+)(?:,[0-9]*)?"),
}
_SIGNS = str.maketrans("−–’", "--'")


class Number(NamedTuple):
    readings: dict[str, float]  # by decimal mark, for each mark that the digits allow
    unit: str

    @property
    def ambiguous(self) -> bool:
        return len(set(self.readings.values())) > 1


def parse(cell: str) -> Number | None:
    text = unicodedata.normalize("NFKC", cell).translate(_SIGNS)
    match = _CELL.fullmatch(_WORDS.get(text.lower(), re.sub("(?<=[0-9.])E(?=[-+0-9])", "e", text)))
    if not match:
        return None
    negative = match["open"] or "-" in match["sign"] + match["late_sign"] + match["minus"]
    readings = {}
    for mark, pattern in _DIGITS.items():
        if pattern.fullmatch(match["digits"]):
            digits = re.sub(f"[^0-9{mark}]", "", match["digits"]).replace(mark, ".")
            value = float(digits + (match["exponent"] or ""))
            readings[mark] = -value if negative else value
    if match["exponent"] and len(readings) == 2:  # nobody groups the digits of a mantissa
        readings = {m: v for m, v in readings.items() if m in match["digits"]} or readings
    return Number(readings, match["currency"] + (match["unit"] or "")) if readings else None


def is_gap(cell: str) -> bool:
    return cell.lower() in GAPS


def looks_numeric(cell: str) -> bool:
    return parse(cell) is not None


def rough_number(cell: str) -> float:
    """The value of a cell seen alone: enough to judge a layout by."""
    number = parse(cell)
    return min(number.readings.values(), key=abs) if number else np.nan
