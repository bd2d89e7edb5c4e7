"""An encoder's features of a split, and their rank."""

import torch
from torch import Tensor, nn

from fcl_ext._images.data import Split
from fcl_ext.ops.arguments import NULL_SHARE


@torch.no_grad()
def embed(encoder: nn.Module, split: Split, device: torch.device) -> Tensor:
    encoder.to(device).eval()
    features = torch.cat([encoder(chunk.inputs(device)).cpu() for chunk in split.chunks()])
    if not features.isfinite().all():
        raise ValueError("the encoder's features are not finite: its training has diverged")
    return features


def ranks(features: Tensor) -> dict[str, float]:
    """The covariance's rank, and the exponential of the entropy of the singular values."""
    centred = features.double() - features.double().mean(0)
    variances = torch.linalg.eigvalsh(centred.T @ centred).clamp_min(0)
    if variances[-1] == 0:
        return {"rank": 0, "effective_rank": 0.0}
    shares = variances.sqrt() / variances.sqrt().sum()
    return {
        "rank": int((variances > NULL_SHARE * variances[-1]).sum()),
        "effective_rank": torch.special.entr(shares).sum().exp().item(),
    }
