"""An examination as plain values: summary.json, from which the page is also made."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from fcl_ext._images.data.split import UNLABELLED
from fcl_ext._pixels.edges import LEAST_SIDE
from fcl_ext._pixels.ratios import SHORTCUT_RATIO
from fcl_ext.diagnosis.clusters import Cluster
from fcl_ext.diagnosis.examination import Examination, Learned
from fcl_ext.diagnosis.features import Features
from fcl_ext.diagnosis.findings import list_findings
from fcl_ext.diagnosis.marks import Mark
from fcl_ext.diagnosis.parts import name_channels
from fcl_ext.diagnosis.reliance import Reliance
from fcl_ext.diagnosis.stamps import Stamps
from fcl_ext.diagnosis.ties import LEAST_MEMBERS, Tie, searched_labels
from fcl_ext.diagnosis.verdict import verdict

FORMAT_VERSION = 1
_SETTINGS = ("dataset", "digits", "random_bits", "digit_channel", "image_size")
_ENOUGH_DISTINCT = 0.98
_SHOWN = 3
_TRAITS = 4
_LEAST_SHIFT = 0.4


def summarise(found: Examination) -> dict[str, Any]:
    sample, split = found.sample, found.sample.data.train
    views = sample.built_in_augment
    settings = {name: getattr(sample.source, name) for name in _SETTINGS} | {
        "augment": views.kind if views else "custom",
        "min_crop": views.min_crop if views else None,
        "seed": sample.seed,
    }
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
                "label": finding.label,
                "reliance": finding.reliance,
            }
            for finding in findings
        ],
        "source": Path(sample.source.dataset).name,
        "images": len(split),
        "measured_images": len(found.sample.measured),
        "input_shape": split.input_shape,
        "batch": found.batch,
        "settings": settings,
        "notes": list(_notes(found)),
        "statistics": [
            {
                "name": score.statistic.name,
                "part": score.statistic.part.name,
                "match_rate": score.match_rate,
                "fisher_ratio": score.fisher_ratio,
                "steadiest": list(score.steadiest),
            }
            for score in found.scores
        ],
        "unmoved": {
            "threshold": SHORTCUT_RATIO,
            "directions": found.invariants.count,
            "channels": found.invariants.channels,
            "fisher_ratios": found.invariants.ratios,
        },
        "stamps": _stamps(found.stamps) if found.stamps else None,
        "searched_classes": len(searched_labels(split)),
        "ties": [_tie(found, *pair) for pair in zip(found.ties, found.reliances, strict=True)],
        "encoder": _encoder(found, found.learned) if found.learned else None,
    }


def _stamps(stamps: Stamps) -> dict[str, Any]:
    return {"ratios": stamps.erase.ratios.tolist(), "variance_share": stamps.share}


def _tie(found: Examination, tie: Tie, reliance: Reliance | None) -> dict[str, Any]:
    box = None
    if isinstance(tie, Mark):
        places = tie.region.nonzero().flip(1)
        box = [*places.amin(0).tolist(), *(places.amax(0) + 1).tolist()]
    return {
        "kind": tie.kind,
        "label": found.sample.data.classes[tie.label],
        "images": int((found.sample.data.train.labels == tie.label).sum()),
        "p_value": tie.p_value,
        "box": box,
        "reliance": reliance.value if reliance else None,
        "probe": asdict(reliance) if reliance else None,
    }


def _notes(found: Examination) -> Iterator[str]:
    data, images = found.sample.data, len(found.sample.data.train)
    yield from data.notes
    skipped = len(data.classes) - len(searched_labels(data.train))
    if skipped and min(data.train.input_shape[1:], default=0) >= LEAST_SIDE:
        yield (
            f"{skipped:,} of the {len(data.classes):,} classes were not searched for marks and "
            f"casts. That takes two classes with {LEAST_MEMBERS} images each in the sample."
        )
    if 1 < found.distinct_images < _ENOUGH_DISTINCT * images:
        yield (
            f"Only {found.distinct_images:,} of the {images:,} images examined are different. "
            "Copies cannot be told apart, which lowers every match rate."
        )
    if found.learned and not found.learned.clusters:
        yield "There are no clusters to picture: too few images differ, or too few features do."


def _encoder(found: Examination, learned: Learned) -> dict[str, Any]:
    assert found.sample.encoder
    run = found.sample.run
    return {
        "network": found.sample.encoder.name,
        "method": run and run.settings.get("method"),
        "robust": found.sample.is_robust,
        "pretrained_on": run and run.source.dataset,
        "steps": [stage["step"] for stage in run.stages] if run else [],
        "features": learned.trained.width,
        "channel_groups": [
            {"name": name_channels(group, found.parts), "channels": list(group)}
            for group in learned.groups
        ],
        "trained": _features(learned.trained),
        "untrained": learned.untrained and _features(learned.untrained),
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
    inside = torch.zeros(len(found.sample.measured), dtype=torch.bool)
    inside[cluster.rows] = True
    shifts: list[tuple[str, float]] = []
    for score, values in zip(found.scores, learned.plain, strict=True):
        if names := score.statistic.columns:
            gaps = values[inside].mean(0) - values[~inside].mean(0)
            # Under the floor lie colours that hardly occur, and rounding.
            own = (gaps / values.std(0).clamp_min(0.01)).tolist()
            part = score.statistic.part
            prefix = f"{part.name}: " if part.is_picture and part is not found.parts[0] else ""
            shifts += [(prefix + name, shift) for name, shift in zip(names, own, strict=True)]
    strongest = sorted(shifts, key=lambda pair: -abs(pair[1]))[:_TRAITS]
    return [{"name": name, "shift": by} for name, by in strongest if abs(by) > _LEAST_SHIFT]
