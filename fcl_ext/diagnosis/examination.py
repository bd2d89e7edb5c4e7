"""Runs every measurement on a sample."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor

from fcl_ext.diagnosis import features, inputs
from fcl_ext.diagnosis.clusters import Cluster, explain_clusters, small_copy
from fcl_ext.diagnosis.parts import Part, find_parts
from fcl_ext.diagnosis.sample import Sample
from fcl_ext.diagnosis.sensitivity import sensitivities, swapped_groups
from fcl_ext.diagnosis.stamps import Stamps, find_stamps
from fcl_ext.diagnosis.statistics import statistics
from fcl_ext.diagnosis.views import Measure, Pairs, batch_size, measure_images, measure_views
from fcl_ext.shortcuts import channel_groups
from fcl_ext.shortcuts._frequencies import PAIRS_PER_STATISTIC, affordable_waves, low_frequencies
from fcl_ext.training.config import Config

# Among fewer, any statistic finds a view's partner.
LEAST_IMAGES = 32
_SHARE_SWAPPED = 8
_GROUPED = 256
_SIMCLR_MIN_CROP = 0.08


@dataclass(frozen=True)
class Trial:
    """What stronger augmentation leaves of the pictures' shortcuts. Rates are by title."""

    config: Config
    unmoved: inputs.Unmoved
    match_rates: dict[str, float]


@dataclass(frozen=True)
class Learned:
    """``plain`` holds each statistic of the images as they are, to describe the clusters by."""

    trained: features.Features
    untrained: features.Features
    groups: Sequence[range]
    clusters: Sequence[Cluster]
    plain: Sequence[Tensor]


@dataclass(frozen=True)
class Examination:
    sample: Sample
    parts: Sequence[Part]
    distinct_images: int
    unmoved: inputs.Unmoved
    survivals: Sequence[inputs.Survival]
    stamps: Stamps | None
    picture_groups: list[list[int]]
    trial: Trial | None = None
    learned: Learned | None = None

    @property
    def batch(self) -> int:
        return batch_size(len(self.sample.data.train))

    @property
    def noun(self) -> str:
        return "image" if self.parts[0].is_picture else "point"

    def in_pictures(self, channels: Sequence[int]) -> bool:
        return any(set(part.channels) & set(channels) for part in self.parts if part.is_picture)

    @property
    def identifying(self) -> list[inputs.Survival]:
        """The statistics that solve the task alone, the best first."""
        if self.distinct_images < LEAST_IMAGES:
            return []
        found = (survival for survival in self.survivals if survival.identifies)
        return sorted(found, key=lambda survival: -survival.match_rate)


def examine(sample: Sample, device: torch.device) -> Examination:
    split, shape = sample.data.train, sample.data.train.input_shape
    parts = find_parts(split)
    cheap = statistics(parts, shape[-1])
    count = max(sample.size, PAIRS_PER_STATISTIC * shape[0])
    frequencies = partial(low_frequencies, waves=affordable_waves(shape, count))
    encoders = features.encoders(sample.stored, device) if sample.stored else []

    measures: list[Measure] = [frequencies, *cheap, *encoders]
    all_channels, *pairs = measure_views(split, count, sample.config, measures, device)
    of_cheap, of_encoders = pairs[: len(cheap)], pairs[len(cheap) :]
    found = Examination(
        sample,
        parts,
        distinct_images=len({hash(image.numpy().tobytes()) for image in split.images}),
        unmoved=inputs.find_unmoved(all_channels),
        survivals=list(map(inputs.judge, cheap, of_cheap)),
        stamps=find_stamps(split),
        picture_groups=channel_groups(split.images[:_GROUPED] / 255) if len(shape) > 1 else [],
    )
    found = replace(found, trial=_try_stronger_views(found, count, frequencies, device))
    if not encoders:
        return found
    learned = _examine_encoders(
        found, list(zip(encoders, of_encoders, strict=True)), of_cheap, device
    )
    return replace(found, learned=learned)


def _try_stronger_views(
    found: Examination, count: int, frequencies: Measure, device: torch.device
) -> Trial | None:
    """So that the advice is measured on these images, and no guess."""
    sample, own = found.sample, found.sample.config
    tried = [each.statistic for each in found.identifying if each.statistic.part.is_picture]
    if not tried and not found.in_pictures(found.unmoved.channels):
        return None
    if own.augment != "simclr" or own.min_crop > Config.min_crop:
        stronger = replace(own, augment="simclr", min_crop=min(own.min_crop, Config.min_crop))
    elif own.min_crop > _SIMCLR_MIN_CROP:
        stronger = replace(own, min_crop=_SIMCLR_MIN_CROP)
    else:
        return None
    low, *pairs = measure_views(sample.data.train, count, stronger, [frequencies, *tried], device)
    rates = {each.title: own.match_rate() for each, own in zip(tried, pairs, strict=True)}
    return Trial(stronger, inputs.find_unmoved(low), rates)


def _examine_encoders(
    found: Examination,
    encoders: Sequence[tuple[Measure, Pairs]],
    of_cheap: Sequence[Pairs],
    device: torch.device,
) -> Learned:
    sample, split = found.sample, found.sample.data.train
    cheap = [survival.statistic for survival in found.survivals]
    groups, stamps = swapped_groups(found.parts), found.stamps.erase if found.stamps else None
    swapped = split[: sample.size // _SHARE_SWAPPED]
    described, embeddings = [], measure_images(split, [own for own, _ in encoders], device)
    for (encoder, views), plain in zip(encoders, embeddings, strict=True):
        shares = sensitivities(encoder, swapped, groups, stamps, device)
        described.append(features.describe(plain, views, of_cheap, *shares))
    measured = measure_images(split, [*cheap, *map(small_copy, found.parts)], device)
    clusters = explain_clusters(embeddings[0], measured[len(cheap) :], sample.config.seed)
    return Learned(described[0], described[1], groups, clusters, measured[: len(cheap)])
