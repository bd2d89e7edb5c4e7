"""The Fisher method and its baselines: an encoder, heads and a loss as one module."""

import copy
from collections.abc import Callable
from functools import partial

import torch
from lightly import loss as losses
from lightly.loss.lejepa_loss import SIGReg, lejepa_invariance_loss
from lightly.loss.wmse_loss import WMSELoss
from lightly.models.modules import heads
from lightly.models.utils import update_momentum
from torch import Tensor, nn

from fcl_ext.loss import FisherLoss
from fcl_ext.ops.gather import gather_batch
from fcl_ext.training.config import Config

_LEAST_HIDDEN = 128
_TEACHER_MOMENTUM = 0.99
_QUEUE_LENGTH = 4096
_SIGREG_SHARE = 0.05


class Method(nn.Module):
    """Maps V views of n images, stacked to Vn, to a loss and the embeddings ``[Vn, d]``.

    The loss takes the embeddings in ``parts`` pieces. With a ``predictor``, each view predicts the
    other's embedding instead: its own (SimSiam) or a slow teacher's.
    """

    def __init__(self, encoder: nn.Module, projector: nn.Module, criterion: nn.Module) -> None:
        super().__init__()
        self.encoder, self.projector, self.criterion = encoder, projector, criterion
        self.parts, self.gathers = 2, False
        self.predictor: nn.Module | None = None
        self.teacher: nn.Module | None = None

    def forward(self, views: Tensor) -> tuple[Tensor, Tensor]:
        z = self.projector(self.encoder(views))
        operands = z.chunk(self.parts)
        if self.predictor is not None:
            targets = z.detach() if self.teacher is None else self.teacher(views)
            operands = (self.predictor(z), targets.roll(len(z) // 2, 0))
        operands = [operand.float() for operand in operands]
        operands = gather_batch(operands, None)[0] if self.gathers else operands
        # Half types cost the losses' statistics their accuracy, and save next to no time.
        with torch.autocast(views.device.type, enabled=False):
            return self.criterion(*operands), z.detach()

    def student(self) -> nn.Module:
        return nn.Sequential(self.encoder, self.projector)

    def after_step(self) -> None:
        if self.teacher is not None:
            update_momentum(self.student(), self.teacher, _TEACHER_MOMENTUM)


class LeJepaLoss(nn.Module):
    """LeJEPA's loss of equal views. lightly's own module insists on small crops beside them."""

    def __init__(self, spread: float = 1.0, gather: bool = False) -> None:
        super().__init__()
        self.weight, self.sigreg = spread * _SIGREG_SHARE, SIGReg(gather_distributed=gather)

    def forward(self, *views: Tensor) -> Tensor:
        z = torch.stack(views)
        invariance = lejepa_invariance_loss(all_proj=z, global_proj=z)
        return self.weight * self.sigreg(z) + (1 - _SIGREG_SHARE) * invariance


def build_method(
    config: Config, encoder: nn.Module, features: int, rows: int, gather: bool
) -> Method:
    """``rows`` is this process's share of a batch; with ``gather`` losses see the others' too."""
    name, width, hidden = config.method, config.width, max(config.width, _LEAST_HIDDEN)
    if name == "directclr" and width > features:
        raise ValueError(f"directclr needs a --width of at most {features}, but got {width}")
    if name == "w-mse" and rows < 2 * width:
        raise ValueError(f"w-mse needs twice --width ({width}) images a process, but got {rows}")
    fisher = (config.reg, config.margin, config.objective, config.normalize, config.average)
    tau, joined = config.temperature, {"gather_distributed": gather}
    decorrelated = joined | {"nu_param": config.spread}
    whitened = partial(WMSELoss, width, eps=1e-6, track_running_stats=False, w_size=rows)
    # Each method's projector and loss. BYOL's head is the Fisher paper's: two dense layers.
    table: dict[str, tuple[Callable[..., nn.Module], Callable[[], nn.Module]]] = {
        "fcl": (heads.BYOLProjectionHead, partial(FisherLoss, *fisher, gather_distributed=gather)),
        "simclr": (heads.SimCLRProjectionHead, partial(losses.NTXentLoss, tau, **joined)),
        "simsiam": (heads.SimSiamProjectionHead, losses.NegativeCosineSimilarity),
        "byol": (heads.BYOLProjectionHead, losses.NegativeCosineSimilarity),
        "moco": (heads.MoCoProjectionHead, partial(_queue_loss, config, gather)),
        "directclr": (nn.Identity, partial(losses.DirectCLRLoss, width, tau, **joined)),
        "vicreg": (heads.VICRegProjectionHead, partial(losses.VICRegLoss, **decorrelated)),
        "barlow-twins": (heads.BarlowTwinsProjectionHead, losses.BarlowTwinsLoss),
        "w-mse": (heads.BYOLProjectionHead, whitened),
        "lejepa": (heads.LeJEPAProjectionHead, partial(LeJepaLoss, config.spread, gather)),
    }
    predictors: dict[str, Callable[[], nn.Module]] = {
        "simsiam": partial(heads.SimSiamPredictionHead, width, hidden // 4, width),
        "byol": partial(heads.BYOLPredictionHead, width, hidden, width),
        "moco": nn.Identity,
    }
    predictor, (head, loss) = predictors[name]() if name in predictors else None, table[name]
    # The paper's linear experiment applies the loss to the map's own output.
    projector = nn.Identity() if config.encoder == "linear" else head(features, hidden, width)
    method = Method(encoder, projector, loss())
    method.predictor, method.parts = predictor, 1 if name == "w-mse" else config.views
    # lightly's own gathering would standardise each process's rows apart.
    method.gathers = gather and name == "barlow-twins"
    if name in ("byol", "moco"):
        method.teacher = copy.deepcopy(method.student()).requires_grad_(False)
    return method


def _queue_loss(config: Config, gather: bool) -> nn.Module:
    loss = losses.NTXentLoss(config.temperature, (_QUEUE_LENGTH, config.width), gather)
    # lightly keeps the queue out of state_dict, but a resumed run needs it.
    for name, buffer in list(loss.memory_bank.named_buffers()):
        loss.memory_bank.register_buffer(name, buffer, persistent=True)
    return loss
