"""An examination as plain values: summary.json, from which the page is also made."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import torch

from fcl_ext.diagnosis.clusters import Cluster
from fcl_ext.diagnosis.examination import Examination, Learned
from fcl_ext.diagnosis.features import Features
from fcl_ext.diagnosis.findings import list_findings, verdict
from fcl_ext.diagnosis.parts import name_channels
from fcl_ext.diagnosis.stamps import Stamps
from fcl_ext.shortcuts._analysis import SHORTCUT_RATIO
from fcl_ext.training.data.split import UNLABELLED

FORMAT_VERSION = 1
_ENOUGH_DISTINCT = 0.98
_SHOWN = 3
_TRAITS = 4
_LEAST_SHIFT = 0.4


def summarise(found: Examination, settings: Iterable[str]) -> dict[str, Any]:
    config, split = found.sample.config, found.sample.data.train
    findings = list_findings(found)
    status, sentence = verdict(findings)
    return {
        "format_version": FORMAT_VERSION,
        "status": status,
        "verdict": sentence,
        "findings": [
            {
                "kind": finding.kind,
                "alarm": finding.alarm,
                "channels": list(finding.channels),
                "text": finding.text,
                "advice": finding.advice,
            }
            for finding in findings
        ],
        "source": Path(config.dataset).name,
        "images": len(split),
        "input_shape": split.input_shape,
        "batch": found.batch,
        "settings": {name: getattr(config, name) for name in settings},
        "notes": list(_notes(found)),
        "statistics": [
            {
                "name": survival.statistic.name,
                "part": survival.statistic.part.name,
                "match_rate": survival.match_rate,
                "fisher_ratio": survival.fisher_ratio,
                "steadiest": list(survival.steadiest),
            }
            for survival in found.survivals
        ],
        "unmoved": {
            "threshold": SHORTCUT_RATIO,
            "directions": found.unmoved.count,
            "channels": found.unmoved.channels,
            "fisher_ratios": found.unmoved.ratios,
        },
        "stamps": _stamps(found.stamps) if found.stamps else None,
        "encoder": _encoder(found, found.learned) if found.learned else None,
    }


def _stamps(stamps: Stamps) -> dict[str, Any]:
    return {"ratios": stamps.erase.ratios.tolist(), "variance_share": stamps.share}


def _notes(found: Examination) -> Iterator[str]:
    images = len(found.sample.data.train)
    if 1 < found.distinct_images < _ENOUGH_DISTINCT * images:
        yield (
            f"Only {found.distinct_images:,} of the {images:,} images examined are different. "
            "Copies cannot be told apart, which lowers every match rate."
        )
    if found.learned and not found.learned.clusters:
        yield "There are no clusters to picture: too few images differ, or too few features do."


def _encoder(found: Examination, learned: Learned) -> dict[str, Any]:
    stored = found.sample.stored
    assert stored
    return {
        "network": stored.config.encoder,
        "method": stored.config.method,
        "robust": stored.config.robust,
        "pretrained_on": stored.config.dataset,
        "steps": [stage["step"] for stage in stored.stages],
        "features": learned.trained.width,
        "channel_groups": [
            {"name": name_channels(group, found.parts), "channels": list(group)}
            for group in learned.groups
        ],
        "trained": _features(learned.trained),
        "untrained": _features(learned.untrained),
        "clusters": [_cluster(found, learned, cluster) for cluster in learned.clusters],
    }


def _features(features: Features) -> dict[str, Any]:
    return {
        "rank": features.rank,
        "effective_rank": features.effective_rank,
        "match_rate": features.match_rate,
        "fisher_spectrum": features.spectrum,
        "singular_values": features.singular_values,
        "explained": features.explained,
        "sensitivity": features.sensitivity,
        "stamp_sensitivity": features.stamp_sensitivity,
    }


def _cluster(found: Examination, learned: Learned, cluster: Cluster) -> dict[str, Any]:
    data = found.sample.data
    members = data.train[cluster.rows]
    labels = Counter(label for label in members.labels.tolist() if label != UNLABELLED)
    return {
        "images": len(members),
        "alpha": cluster.alpha,
        "separation": cluster.separation,
        "shares": {
            part.name: share for part, share in zip(found.parts, cluster.shares, strict=True)
        },
        "classes": [
            {"name": data.classes[label], "share": count / len(members)}
            for label, count in labels.most_common(_SHOWN)
        ],
        "traits": _traits(found, learned, cluster),
        "files": [data.files[at] for at in members.ids[:_SHOWN].tolist()] if data.files else [],
    }


def _traits(found: Examination, learned: Learned, cluster: Cluster) -> list[dict[str, Any]]:
    """The named numbers whose mean in the cluster is furthest from the rest's, in deviations."""
    inside = torch.zeros(len(found.sample.data.train), dtype=torch.bool)
    inside[cluster.rows] = True
    shifts: list[tuple[str, float]] = []
    for survival, values in zip(found.survivals, learned.plain, strict=True):
        if names := survival.statistic.columns:
            gaps = values[inside].mean(0) - values[~inside].mean(0)
            # Under the floor lie colours that hardly occur, and rounding.
            own = (gaps / values.std(0).clamp_min(0.01)).tolist()
            part = survival.statistic.part
            prefix = f"{part.name}: " if part.is_picture and part is not found.parts[0] else ""
            shifts += [(prefix + name, shift) for name, shift in zip(names, own, strict=True)]
    strongest = sorted(shifts, key=lambda pair: -abs(pair[1]))[:_TRAITS]
    return [{"name": name, "shift": by} for name, by in strongest if abs(by) > _LEAST_SHIFT]
