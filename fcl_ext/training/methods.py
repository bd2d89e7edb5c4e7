"""The Fisher method and its baselines: an encoder, heads and a loss as one module."""

import copy

import torch
from lightly import loss as losses
from lightly.loss.wmse_loss import WMSELoss
from lightly.models.modules import heads
from lightly.models.utils import update_momentum
from torch import Tensor, nn

from fcl_ext.loss import FisherLoss
from fcl_ext.training.config import Config

_LEAST_HIDDEN = 128
_TEACHER_MOMENTUM = 0.99
_QUEUE_LENGTH = 4096


class Method(nn.Module):
    """Maps V views of n images, stacked to Vn, to a loss and the embeddings ``[Vn, d]``."""

    def __init__(
        self, encoder: nn.Module, projector: nn.Module, criterion: nn.Module, view_count: int = 2
    ) -> None:
        super().__init__()
        self.encoder = encoder
        self.projector = projector
        self.criterion = criterion
        self.view_count = view_count

    def forward(self, views: Tensor) -> tuple[Tensor, Tensor]:
        z = self.projector(self.encoder(views))
        operands = [operand.float() for operand in self.operands(views, z)]
        # Half types cost the losses' statistics their accuracy, and save next to no time.
        with torch.autocast(views.device.type, enabled=False):
            return self.criterion(*operands), z.detach()

    def operands(self, views: Tensor, z: Tensor) -> tuple[Tensor, ...]:
        return z.chunk(self.view_count)

    def after_step(self) -> None:
        pass


class _Whitened(Method):
    def operands(self, views: Tensor, z: Tensor) -> tuple[Tensor, ...]:
        return (z,)


class _Predictive(Method):
    """Each view predicts the other's embedding: its own (SimSiam) or a slow teacher's."""

    def __init__(
        self,
        encoder: nn.Module,
        projector: nn.Module,
        criterion: nn.Module,
        predictor: nn.Module,
        has_teacher: bool,
    ) -> None:
        super().__init__(encoder, projector, criterion)
        self.predictor = predictor
        self.teacher = copy.deepcopy(self._student()).requires_grad_(False) if has_teacher else None

    def _student(self) -> nn.Module:
        return nn.Sequential(self.encoder, self.projector)

    def operands(self, views: Tensor, z: Tensor) -> tuple[Tensor, ...]:
        targets = z.detach() if self.teacher is None else self.teacher(views)
        return self.predictor(z), targets.roll(len(z) // 2, 0)

    def after_step(self) -> None:
        if self.teacher is not None:
            update_momentum(self._student(), self.teacher, _TEACHER_MOMENTUM)


def build_method(
    config: Config, encoder: nn.Module, features: int, rows: int, gather: bool
) -> Method:
    """``rows`` is this process's share of a batch; with ``gather`` losses see the others' too."""
    name, width = config.method, config.width
    hidden = max(width, _LEAST_HIDDEN)

    def head(kind: type[nn.Module]) -> nn.Module:
        # The paper's linear experiment applies the loss to the map's own output.
        return nn.Identity() if config.encoder == "linear" else kind(features, hidden, width)

    if name == "fcl":
        settings = (config.reg, config.margin, config.objective, config.normalize, config.average)
        fisher = FisherLoss(*settings, gather_distributed=gather)
        # lightly's name for the paper's projector: two dense layers.
        return Method(encoder, head(heads.BYOLProjectionHead), fisher, config.views)
    if name == "simclr":
        contrast = losses.NTXentLoss(config.temperature, gather_distributed=gather)
        return Method(encoder, head(heads.SimCLRProjectionHead), contrast)
    if name == "directclr":
        if width > features:
            raise ValueError(f"directclr needs a --width of at most {features}, but got {width}")
        contrast = losses.DirectCLRLoss(width, config.temperature, gather_distributed=gather)
        return Method(encoder, nn.Identity(), contrast)
    if name == "vicreg":
        vicreg = losses.VICRegLoss(gather_distributed=gather)
        return Method(encoder, head(heads.VICRegProjectionHead), vicreg)
    if name == "barlow-twins":
        barlow = losses.BarlowTwinsLoss(gather_distributed=gather)
        return Method(encoder, head(heads.BarlowTwinsProjectionHead), barlow)
    if name == "w-mse":
        if rows < 2 * width:
            raise ValueError(
                f"w-mse needs twice --width ({width}) images in each process's batch, "
                f"but got {rows}"
            )
        whitened = WMSELoss(width, eps=1e-6, track_running_stats=False, w_size=rows)
        return _Whitened(encoder, head(heads.BYOLProjectionHead), whitened)
    if name == "moco":
        projector, queue = head(heads.MoCoProjectionHead), _queue_loss(config, gather)
        return _Predictive(encoder, projector, queue, nn.Identity(), has_teacher=True)
    cosine = losses.NegativeCosineSimilarity()
    if name == "byol":
        predictor = heads.BYOLPredictionHead(width, hidden, width)
        return _Predictive(encoder, head(heads.BYOLProjectionHead), cosine, predictor, True)
    predictor = heads.SimSiamPredictionHead(width, hidden // 4, width)
    return _Predictive(encoder, head(heads.SimSiamProjectionHead), cosine, predictor, False)


def _queue_loss(config: Config, gather: bool) -> nn.Module:
    loss = losses.NTXentLoss(config.temperature, (_QUEUE_LENGTH, config.width), gather)
    # lightly keeps the queue out of state_dict, but a resumed run needs it.
    for name, buffer in list(loss.memory_bank.named_buffers()):
        loss.memory_bank.register_buffer(name, buffer, persistent=True)
    return loss
