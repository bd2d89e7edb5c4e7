"""What the held-out test found, as entries of summary.json and as sentences."""

import math
from collections.abc import Iterator
from typing import Any

from fcl_ext.contrast import Validation
from fcl_ext.tables._wording import counted

TOO_SMALL = "too few rows to judge"
FOUND_CLUSTERS = "the clusters were found in these same rows"


def of_cluster(validation: Validation | None, index: int) -> dict[str, Any]:
    """Without a validation, the clusters came from the rows themselves."""
    if validation is None:
        return {
            "verdict": None,
            "p_value": None,
            "reason": FOUND_CLUSTERS,
            "held_out_overlap": None,
        }
    assert validation.overlap is not None
    return {**_verdict(validation, index), "held_out_overlap": _finite(validation.overlap[index])}


def of_component(validation: Validation, index: int) -> dict[str, Any]:
    assert validation.variance_ratio is not None
    ratio = _finite(validation.variance_ratio[index])
    return {**_verdict(validation, index), "held_out_variance_ratio": ratio}


def conclusion(groups: list[dict[str, Any]], noun: str) -> str:
    if groups[0]["verdict"] is None:
        return (
            f"No verdict: {FOUND_CLUSTERS}, and such clusters stand apart even in pure noise. "
            "To test them, cluster on other columns or other rows, and give --label."
        )
    holding, small = (
        sum(group[key] == value for group in groups)
        for key, value in (("verdict", "holds"), ("reason", TOO_SMALL))
    )
    if small == len(groups):
        return f"There are too few rows to judge any {noun}."
    if not holding:
        return f"No {noun} holds on held-out rows: what this table shows could be chance."
    share = f"{holding:,} of {counted(len(groups), noun)} hold{'s' * (holding == 1)}"
    return f"{share} on held-out rows."


def p_text(p_value: float) -> str:
    return "< 0.0001" if p_value < 1e-4 else f"= {p_value:.2g}"


def held_out_text(group: dict[str, Any]) -> str | None:
    if (overlap := group.get("held_out_overlap")) is not None:
        return f"{overlap:.0%}"
    if (ratio := group.get("held_out_variance_ratio")) is not None:
        return f"{ratio:,.0f}" if ratio >= 100 else f"{ratio:.3g}"
    return None


def lines(summary: dict[str, Any]) -> Iterator[str]:
    """For the terminal. An unproven result's features are left out, since they may be noise."""
    yield summary["conclusion"]
    measure = "overlap" if "clusters" in summary else "variance ratio"
    for group in summary.get("clusters") or summary["components"]:
        facts = [TOO_SMALL] if group["reason"] == TOO_SMALL else []
        if not group["reason"]:
            figure = held_out_text(group)
            facts += [f"held-out {measure} {figure}"] if figure else []
            facts.append(f"p {p_text(group['p_value'])}")
        if "rows" in group:
            facts += counted(group["rows"], "row"), f"alpha {group['alpha']:.3g}"
        line = f"{group['name']}: {group['verdict'] or 'no verdict'} ({', '.join(facts)})"
        features = ", ".join(feature["name"] for feature in group["top_features"][:3])
        yield line if group["verdict"] == "unproven" else f"{line}: {features}"


def _verdict(validation: Validation, index: int) -> dict[str, Any]:
    return {
        "verdict": "holds" if validation.holds[index] else "unproven",
        "p_value": float(validation.p_values[index]),
        "reason": TOO_SMALL if validation.too_small[index] else None,
    }


def _finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None
