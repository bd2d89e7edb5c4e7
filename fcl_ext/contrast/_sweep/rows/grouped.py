"""All the rows of one fit, in numbered groups, and perhaps shared among ranks."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fcl_ext._common.ranks import ALONE, Ranks
from fcl_ext.contrast._sweep.rows.base import Rows, work_type


@dataclass(frozen=True)
class GroupedRows:
    """cPCA has a target and a background. ccPCA has its clusters, and then the noise.

    ``parts`` are this rank's rows. The other fields speak of all ranks, and are the same on each.
    """

    parts: list[Rows]
    labels: Callable[[slice], NDArray] | None  # a lone part's groups; else part i is group i
    groups: int
    count: int
    dtype: torch.dtype
    is_sparse: bool  # any part
    is_rough: bool  # every part
    ranks: Ranks

    @classmethod
    def of(
        cls,
        parts: list[Rows],
        ranks: Ranks = ALONE,
        *,
        groups: int = 2,
        labels: Callable[[slice], NDArray] | None = None,
    ) -> "GroupedRows":
        own = [(part.count, part.dtype, part.is_sparse, part.is_rough) for part in parts]
        every = [part for share in ranks.gather(own) for part in share]
        counts, _, are_sparse, are_rough = zip(*every, strict=True)
        dtype = work_type(*(dtype for count, dtype, _, _ in every if count))
        return cls(
            parts, labels, groups, sum(counts), dtype, any(are_sparse), all(are_rough), ranks
        )

    @property
    def features(self) -> int:
        return self.parts[0].features

    def groups_in(self, part: int, span: slice) -> NDArray:
        """The int64 group of each row in a span of one part."""
        return self.labels(span) if self.labels else np.full(span.stop - span.start, part)

    def chunks(self, dtype: torch.dtype) -> Iterator[tuple[Tensor, Tensor]]:
        """A pass over this rank's share: rows on their device, and their groups on the CPU."""
        for at, part in enumerate(self.parts):
            for span, chunk in part.chunks(dtype):
                yield chunk, torch.from_numpy(self.groups_in(at, span))
