"""What the filters share: they do nothing until fitted, and load whatever a fitted one saved."""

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

    def _keep(self, **found: Tensor) -> None:
        """Stores a fit where the module lives."""
        for name, value in found.items():
            setattr(self, name, value.to(getattr(self, name)).contiguous())

    def _joined(self, batches: list[Tensor]) -> Tensor:
        """The batches' low frequencies, as far as the smallest images have them."""
        if len(channels := sorted({batch.shape[1] for batch in batches})) > 1:
            raise ValueError(f"the batches must have the same channels, but have {channels}")
        if (rows := sum(map(len, batches))) < 2:
            raise ValueError(f"{type(self).__name__} is fitted on 2 images or more, but got {rows}")
        waves = min(batch.shape[-1] for batch in batches)
        return torch.cat([batch[..., :waves, :waves] for batch in batches])

    def _check_batch(self, batch: Tensor, dims: tuple[int, ...]) -> None:
        if not isinstance(batch, Tensor) or batch.dim() not in dims or 0 in batch.shape[1:]:
            got = list(batch.shape) if isinstance(batch, Tensor) else type(batch).__name__
            layouts = " or ".join(_LAYOUTS[dim] for dim in dims)
            raise ValueError(f"{type(self).__name__} takes batches {layouts}, but got {got}")
        self._check_floating(batch)
        if not batch.isfinite().all():
            raise ValueError(f"{type(self).__name__} is fitted on finite values, but got others")

    def _check_floating(self, inputs: Tensor) -> None:
        if not inputs.is_floating_point():
            raise ValueError(f"{type(self).__name__} takes floating point, but got {inputs.dtype}")

    def _check_channels(
        self, inputs: Tensor, channels: int, axis: int, dims: tuple[int, ...]
    ) -> None:
        self._check_floating(inputs)
        if inputs.dim() not in dims or inputs.shape[axis] != channels:
            raise ValueError(
                f"this {type(self).__name__} was fitted on {channels} channels, "
                f"but got inputs of shape {list(inputs.shape)}"
            )
