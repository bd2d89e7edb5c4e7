"""Batches made of groups of images that an earlier encoder finds alike."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Sampler

_REFINEMENTS = 3
_MOST_COLUMNS = 64
_ROWS_FOR_AXES = 10_000


class NeighbourSampler(Sampler[list[int]]):
    """A batch sampler whose batches consist of small groups of neighbours.

    Whatever the features encode is nearly constant within a group, so it cannot tell the group's
    members apart, and a contrastive loss has to find something else. Each epoch groups the rows
    anew in O(N log N), uses no row twice, and drops what does not fill a batch.

    Args:
        features: ``[N, d]``, an earlier model's output for each row of the data set.
        batch_size: Rows in a batch, over all processes.
        group_size: Neighbours that stay together. The last group of a batch may be cut.
        seed: With the epoch, it decides the batches. All processes must give the same.
        rank, num_replicas: This process gets that one of so many equal parts of each batch.

    Example:
        >>> sampler = NeighbourSampler(features, batch_size=128)
        >>> loader = DataLoader(dataset, batch_sampler=sampler)
    """

    def __init__(
        self,
        features: Tensor,
        batch_size: int,
        *,
        group_size: int = 8,
        seed: int = 0,
        rank: int = 0,
        num_replicas: int = 1,
    ) -> None:
        if features.dim() != 2 or not features.shape[1]:
            raise ValueError(f"features must be [rows, columns], but got {list(features.shape)}")
        if not 1 <= batch_size <= len(features):
            raise ValueError(
                f"batch_size must be from 1 to the {len(features)} rows, but got {batch_size}"
            )
        if group_size < 1 or seed < 0:
            raise ValueError(
                f"group_size must be at least 1 and seed at least 0, but got {group_size}, {seed}"
            )
        if not 0 <= rank < num_replicas or batch_size % num_replicas:
            raise ValueError(
                f"num_replicas must exceed rank and divide batch_size, but got {num_replicas}, "
                f"{rank} and {batch_size}"
            )
        if not features.isfinite().all():
            raise ValueError("features must be finite")
        self._points = _compact(features.detach().cpu().float())
        self._batch_size, self._group_size = batch_size, min(group_size, batch_size)
        self._seed, self._rank, self._replicas, self._epoch = seed, rank, num_replicas, 0

    def __len__(self) -> int:
        return len(self._points) // self._batch_size

    def set_epoch(self, epoch: int) -> None:
        """Says which epoch the next pass is, as when resuming. Passes count on from there."""
        self._epoch = epoch

    def __iter__(self) -> Iterator[list[int]]:
        random = np.random.default_rng([self._seed, self._epoch])
        self._epoch += 1
        used = len(self) * self._batch_size
        rows = torch.from_numpy(random.permutation(len(self._points))[:used])
        whole = used - used % self._group_size
        groups = _grouped(self._points, rows[:whole], self._group_size, random)
        rows[:whole] = groups[random.permutation(len(groups))].flatten()
        yield from rows.view(len(self), self._replicas, -1)[:, self._rank].tolist()


def _compact(features: Tensor) -> Tensor:
    """Unit rows about the mean, in the leading principal axes."""
    centred = features - features.mean(0)
    if centred.shape[1] > _MOST_COLUMNS:
        sample = centred[:: len(centred) // _ROWS_FOR_AXES + 1]
        centred = centred @ torch.linalg.svd(sample, full_matrices=False).Vh[:_MOST_COLUMNS].T
    return torch.nn.functional.normalize(centred)


def _grouped(points: Tensor, rows: Tensor, size: int, random: np.random.Generator) -> Tensor:
    """``[groups, size]``, from halving the rows again and again, a level of the tree at a time."""
    # By their number of groups. Halving leaves at most two such numbers on a level.
    level, finished = {len(rows) // size: [rows[None]]}, []
    while level:
        parents, level = level, {}
        for groups, parts in parents.items():
            nodes = torch.cat(parts)
            if groups == 1:
                finished.append(nodes)
                continue
            for half in _halved(points, nodes, groups // 2 * size, random):
                level.setdefault(half.shape[1] // size, []).append(half)
    return torch.cat(finished)


def _halved(
    points: Tensor, nodes: Tensor, cut: int, random: np.random.Generator
) -> tuple[Tensor, Tensor]:
    """Splits each row of ``nodes`` by 2-means, with clusters of fixed sizes."""
    members = points[nodes]
    members -= members.mean(1, keepdim=True)
    starts = random.integers(nodes.shape[1], size=len(nodes))
    direction = members[torch.arange(len(nodes)), starts, None]
    for _ in range(_REFINEMENTS + 1):
        order = (direction @ members.mT).argsort(stable=True)
        # About the mean, the upper cluster's sum points from one centre to the other.
        direction = torch.zeros(order.shape).scatter_(2, order[:, :, cut:], 1) @ members
    nodes = nodes.gather(1, order[:, 0])
    return nodes[:, :cut], nodes[:, cut:]
