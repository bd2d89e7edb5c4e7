"""Joins the ranks' rows, for the problems whose scatter matrices the ranks cannot just add up."""

from collections.abc import Sequence

import torch
import torch.distributed as dist
from torch import Tensor

# Up to here ranks add their d × d matrices. Wider batches usually have fewer rows than columns, so
# their rows are less to send, and are solved in their own span.
MOST_SUMMED_COLUMNS = 1024


def has_other_ranks() -> bool:
    return dist.is_available() and dist.is_initialized() and dist.get_world_size() > 1


def gather_batch(
    views: Sequence[Tensor], labels: Tensor | None
) -> tuple[list[Tensor], Tensor | None]:
    """Every rank's rows in rank order. Ranks may hold different numbers of rows, or none."""
    # The counts are the host's own, so a group that can send from there need not wait for a GPU.
    sender = "cpu" if "cpu:" in dist.get_backend_config() else views[0].device
    count = torch.full((1,), views[0].shape[-2], device=sender)
    counts = torch.cat(_from_all_ranks(count)).tolist()
    stacked = torch.stack(list(views))
    fixed = stacked.detach()
    parts = _uneven_parts(fixed, counts)
    # Each rank's backward reaches its own rows alone, and DistributedDataParallel then divides the
    # ranks' sum by their number. This has the rows' value and undoes that division.
    parts[dist.get_rank()] = fixed + (stacked - fixed) * len(counts)
    if labels is not None:
        labels = torch.cat(_uneven_parts(labels.long()[:, None], counts))[:, 0]
    return list(torch.cat(parts, dim=-2)), labels


def _from_all_ranks(tensor: Tensor) -> list[Tensor]:
    parts = [torch.empty_like(tensor) for _ in range(dist.get_world_size())]
    dist.all_gather(parts, tensor)
    return parts


def _uneven_parts(rows: Tensor, counts: list[int]) -> list[Tensor]:
    padded = torch.nn.functional.pad(rows, (0, 0, 0, max(counts) - rows.shape[-2]))
    parts = _from_all_ranks(padded.contiguous())
    return [part[..., :count, :] for part, count in zip(parts, counts, strict=True)]
