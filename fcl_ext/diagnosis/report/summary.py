"""An examination as plain values: summary.json, from which the page is also made."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch

from fcl_ext._images.data.split import UNLABELLED
from fcl_ext._pixels.ratios import SHORTCUT_RATIO
from fcl_ext.diagnosis.clusters import Cluster
from fcl_ext.diagnosis.examination import Examination, Learned
from fcl_ext.diagnosis.features import Features
from fcl_ext.diagnosis.findings import list_findings
from fcl_ext.diagnosis.parts import name_channels
from fcl_ext.diagnosis.reliance import Reliance
from fcl_ext.diagnosis.stamps import Stamps
from fcl_ext.diagnosis.ties.proof import LEAST_MEMBERS, Tie
from fcl_ext.diagnosis.verdict import all_clear, verdict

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
    searched = [sample.data.classes[label] for label in found.ties.searched]
    status, sentence = verdict(findings) or all_clear(searched, len(sample.data.classes))
    copies = sample.survey.families.sets_of_copies() if sample.survey else []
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
                "files": list(finding.files),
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
        "searched_classes": len(searched),
        "searched": searched,
        "ties": [
            _tie(found, *pair) for pair in zip(found.ties.proved, found.reliances, strict=True)
        ],
        "duplicates": [sample.names(rows) for rows in copies],
        "repair": found.ties.repair.describe(),
        "repair_trial": _repair_trial(found),
        "encoder": _encoder(found, found.learned) if found.learned else None,
    }


def _stamps(stamps: Stamps) -> dict[str, Any]:
    return {"ratios": stamps.erase.ratios.tolist(), "variance_share": stamps.share}


def _repair_trial(found: Examination) -> dict[str, Any] | None:
    if not (trial := found.learned and found.learned.repair_trial):
        return None
    return asdict(trial) | {"absent": [found.sample.data.classes[label] for label in trial.absent]}


def _tie(found: Examination, tie: Tie, reliance: Reliance | None) -> dict[str, Any]:
    assert found.sample.survey
    inside, place = found.sample.survey.labels == tie.label, tie.shortcut.place
    size = found.sample.survey.typical_size(np.flatnonzero(tie.carriers & inside))
    box = place and place.layer(size).getchannel("A").point(lambda alpha: alpha // 128).getbbox()
    return {
        "kind": tie.kind,
        "label": found.sample.data.classes[tie.label],
        "images": int(inside.sum()),
        "p_value": tie.p_value,
        "share": tie.share,
        "others_share": tie.others_share,
        "size": list(size),
        "box": list(box) if box else None,
        "reliance": reliance.value if reliance else None,
        "probe": asdict(reliance) if reliance else None,
    }


def _notes(found: Examination) -> Iterator[str]:
    data, images = found.sample.data, len(found.sample.data.train)
    yield from data.notes
    if found.sample.source.repair:
        yield "The images were examined after the repair that was given, or that the run has."
    if found.ties.searched and (skipped := len(data.classes) - len(found.ties.searched)):
        yield (
            f"{skipped:,} of the {len(data.classes):,} classes were not searched. That takes "
            f"{LEAST_MEMBERS} independent images in the sample."
        )
    if survey := found.sample.survey:
        related, copies = (
            len(set(ids[:images])) for ids in (survey.families.ids, survey.families.copies)
        )
        if related < _ENOUGH_DISTINCT * copies:
            cause = "share a group" if survey.groups else "continue each other's edges, as tiles do"
            yield f"Some images {cause}, so the tests count the {images:,} images as {related:,}."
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
    inside = torch.zeros(len(learned.plain[0]), dtype=torch.bool)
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
