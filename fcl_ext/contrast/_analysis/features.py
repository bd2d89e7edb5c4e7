"""The strongest features of each result, with what an analyst checks before believing them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fcl_ext._common.matrices import Matrix, dense, row_blocks
from fcl_ext.contrast import Validation

TOP_FEATURES = 10


def strongest_features(
    contributions: np.ndarray,
    names: Sequence[str],
    parts: Sequence[tuple[Matrix, np.ndarray]],
    owners: Sequence[int],
    other: str,
    validation: Validation | None,
) -> list[list[dict[str, Any]]]:
    """For each row of `contributions`, sets its group in `owners` against all `other` rows.

    `parts` pairs rows with their groups, which count from 0.
    """
    order = np.argsort(-np.abs(contributions), axis=1, kind="stable")[:, :TOP_FEATURES]
    columns = np.unique(order)
    # Measured from a row, so that a large offset does not swamp the differences.
    origin = dense(parts[0][0][:1])[0, columns].astype(float)
    sums = _sums(parts, columns, origin)
    rows, total, squares, _ = whole = sums.sum(axis=1)
    deviation = np.sqrt((squares / rows - (total / rows) ** 2).clip(0))

    def describe(index: int, feature: int) -> dict[str, Any]:
        at = int(np.searchsorted(columns, feature))
        inside = sums[:, owners[index], at]
        (_, own, _, nonzero), (_, others, _, others_nonzero) = (
            each / each[0] for each in (inside, whole[:, at] - inside)
        )
        means = origin[at] + np.array([own, others])
        means[np.abs(means) < 1e-12 * deviation[at]] = 0  # rounding, not a value
        stability = validation.stability[index] if validation else np.zeros(1)
        return {
            "name": names[feature],
            "contribution": float(contributions[index, feature]),
            "stability": float(stability[feature]) if stability.any() else None,
            "mean": float(means[0]),
            f"{other}_mean": float(means[1]),
            "shift": float((own - others) / (deviation[at] or 1)),
            "nonzero": float(nonzero),
            f"{other}_nonzero": float(others_nonzero),
        }

    return [
        [describe(index, feature) for feature in top if contributions[index, feature]]
        for index, top in enumerate(order)
    ]


def _sums(
    parts: Sequence[tuple[Matrix, np.ndarray]], columns: np.ndarray, origin: np.ndarray
) -> np.ndarray:
    """[4, groups, columns]: rows, values less the origin, their squares, and values not zero."""
    count = 1 + max(int(groups.max()) for _, groups in parts)
    sums = np.zeros((4, count, len(columns)))
    for values, groups in parts:
        for block in row_blocks(values):
            chosen = dense(values[block][:, columns])
            cells = (groups[block, None] * len(columns) + np.arange(len(columns))).ravel()
            shifted = (chosen - origin).ravel()
            terms = None, shifted, shifted**2, (chosen != 0).ravel()
            for total, term in zip(sums, terms, strict=True):
                total += np.bincount(cells, term, total.size).reshape(total.shape)
    return sums
