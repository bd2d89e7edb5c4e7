"""What the filters share: they do nothing until fitted, and load whatever a fitted one saved."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

_LAYOUTS = {2: "[n, columns]", 4: "[n, channels, height, width]"}


class Filter(nn.Module):
    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        # The data decide the buffers' sizes.
        for name, buffer in self.named_buffers(recurse=False):
            if prefix + name in state:
                setattr(self, name, buffer.new_empty(state[prefix + name].shape))
        super()._load_from_state_dict(state, prefix, *rest)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> "Filter":
        # In a model that is cast to a half type, rounded directions would let a shortcut through.
        def unrounded(buffer: Tensor) -> Tensor:
            changed = fn(buffer)
            return buffer.to(changed.device) if changed.itemsize < 4 else changed

        return super()._apply(unrounded, recurse)

    def _keep(self, device: torch.device, **found: Tensor) -> None:
        """Stores a fit on the images' device, or where the module lives if they are on the CPU."""
        for name, value in found.items():
            buffer = getattr(self, name)
            place = buffer.device if device.type == "cpu" else device
            setattr(self, name, value.to(buffer.dtype).contiguous().to(place))

    def _joined(self, batches: list[Tensor]) -> Tensor:
        """The batches' low frequencies on the CPU, as far as the smallest images have them."""
        if len(channels := sorted({batch.shape[1] for batch in batches})) > 1:
            raise ValueError(f"the batches must have the same channels, but have {channels}")
        if (rows := sum(map(len, batches))) < 2:
            raise ValueError(f"{type(self).__name__} is fitted on 2 images or more, but got {rows}")
        waves = min(batch.shape[-1] for batch in batches)
        return torch.cat([batch[..., :waves, :waves].cpu() for batch in batches])


def check_batch(batch: Tensor, taker: str, dims: tuple[int, ...]) -> None:
    if not isinstance(batch, Tensor) or batch.dim() not in dims or 0 in batch.shape[1:]:
        got = list(batch.shape) if isinstance(batch, Tensor) else type(batch).__name__
        layouts = " or ".join(_LAYOUTS[dim] for dim in dims)
        raise ValueError(f"{taker} takes batches {layouts}, but got {got}")
    check_floating(batch, taker)
    if not batch.isfinite().all():
        raise ValueError(f"{taker} takes finite values, but got NaN or infinity")


def check_floating(inputs: Tensor, taker: str) -> None:
    if not inputs.is_floating_point():
        raise ValueError(f"{taker} takes floating point, but got {inputs.dtype}")
