"""Dates that were saved as numbers, which only the column's name tells from a measurement."""

import re

import numpy as np

from fcl_ext.tables._names import folded

_SPANS = (
    (7_000, 60_000),  # a spreadsheet's days, from 1919 to 2064
    (19000101, 21001231),
    (3e8, 4e9),  # Unix seconds, from 1979 to 2096
    (3e11, 4e12),  # and milliseconds
)
# A name ends in what the column holds, as in "order date", unless it says "date of".
_DATE = re.compile(
    r"(.* )?(?<!to )(date|datetime|timestamp|birthdate|birthday|dob)( utc)?|date of .*|\w*datum"
)
_HINT = re.compile(r"dat|day|time|since| (at|on)$")


def are_dates(name: str, values: np.ndarray) -> bool:
    return bool(_DATE.fullmatch(_words(name))) and _in_a_span(values)


def may_be_dates(name: str, values: np.ndarray) -> bool:
    return bool(_HINT.search(_words(name))) and _in_a_span(values)


def _words(name: str) -> str:
    """'OrderDate' and 'order_date' as 'order date'."""
    return " ".join(re.findall(r"[^\W_]+", folded(re.sub("(?<=[a-z])(?=[A-Z])", " ", name))))


def _in_a_span(values: np.ndarray) -> bool:
    known = values[~np.isnan(values)]
    return known.size > 0 and any(
        low <= known.min() and known.max() <= high for low, high in _SPANS
    )
