"""What a frozen encoder is worth: accuracy, rank, and what its features respond to."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from fcl_ext._images import probes
from fcl_ext._images.data.split import Dataset, Split, places_in_class
from fcl_ext._images.features import embed, ranks
from fcl_ext.monitor import scores_of
from fcl_ext.training.config import Config

NOISE_VARIANCES = (0.1, 0.2, 0.3, 0.4, 0.5)
_FEW_LABELS = 10
_PERTURBED_IMAGES = 256
_RANKED_IMAGES = 10_000
_MONITORED_IMAGES = 2048


@dataclass(frozen=True)
class Evaluation:
    """``probe`` is None where the data have no labels to score."""

    scores: dict[str, Any]
    probe: nn.Linear | None


def check_labels(config: Config, data: Dataset) -> None:
    if 0 < config.probe_labels < len(data.classes):
        raise ValueError(
            f"--probe-labels must cover the {len(data.classes)} classes, "
            f"but got {config.probe_labels}"
        )


def evaluate(encoder: nn.Module, data: Dataset, config: Config, device: torch.device) -> Evaluation:
    check_labels(config, data)
    scored = data.test if len(data.test) else data.train[:_RANKED_IMAGES]
    queries = embed(encoder, scored, device)
    scores: dict[str, Any] = dict.fromkeys(
        ("linear_accuracy", "knn_accuracy", "few_label_accuracy")
    )
    scores |= ranks(queries) | {"monitor": monitored(encoder, scored, config, device)}
    if config.random_bits:
        scores["sensitivity_ratio"] = sensitivity_ratios(encoder, scored, device)
    if not len(data.test):
        return Evaluation(scores, None)

    def accuracy(predicted: Tensor) -> float:
        return (predicted == scored.labels).double().mean().item()

    classes, rows = len(data.classes), data.train.shuffled_rows()
    known = data.train[rows[: config.probe_labels or None]]
    features, labels = embed(encoder, known, device), known.labels
    if config.probe == "sgd":
        probe = probes.fit_linear_by_sgd(features, labels, classes, device)
    else:
        probe = probes.fit_linear(features, labels, classes)
    few = places_in_class(labels) < _FEW_LABELS
    few_label_probe = probes.fit_linear(features[few], labels[few], classes)
    scores["linear_accuracy"] = accuracy(probe(queries).argmax(1))
    scores["knn_accuracy"] = accuracy(probes.nearest_labels(features, labels, queries))
    scores["few_label_accuracy"] = accuracy(few_label_probe(queries).argmax(1))
    return Evaluation(scores, probe)


@torch.no_grad()
def monitored(
    encoder: nn.Module, split: Split, config: Config, device: torch.device
) -> dict[str, Any] | None:
    """``FisherMonitor``'s scores of the features of two views, made as in training."""
    generator = torch.Generator().manual_seed(0)
    augment = partial(config.augmentation, generator=generator)
    chunks = split[torch.randperm(len(split), generator=generator)[:_MONITORED_IMAGES]].chunks()
    return scores_of([encoder(chunk.inputs(device, augment)) for _ in range(2)] for chunk in chunks)


@torch.no_grad()
def sensitivity_ratios(
    encoder: nn.Module, split: Split, device: torch.device
) -> dict[str, float | None]:
    """By variance: how far noise on the bits moves the features, over noise on the image."""
    generator = torch.Generator().manual_seed(0)
    first_bit = split.stored.shape[1]
    moved = torch.zeros(len(NOISE_VARIANCES), 2)
    for chunk in split[:_PERTURBED_IMAGES].chunks():
        inputs = chunk.inputs(device)
        clean, noise = encoder(inputs), torch.randn(inputs.shape, generator=generator).to(device)
        for level, variance in enumerate(NOISE_VARIANCES):
            for part, channels in enumerate((slice(first_bit, None), slice(first_bit))):
                noisy = inputs.clone()
                noisy[:, channels] += variance**0.5 * noise[:, channels]
                moved[level, part] += (encoder(noisy) - clean).norm(dim=1).sum().cpu()
    return {
        str(variance): bits / image if image else None
        for variance, (bits, image) in zip(NOISE_VARIANCES, moved.tolist(), strict=True)
    }


def saliency(encoder: nn.Module, probe: nn.Linear, inputs: Tensor) -> tuple[Tensor, Tensor]:
    """Each pixel's pull on the predicted class's score ``[n, side, side]``, and that class."""
    inputs = inputs.detach().requires_grad_()
    best, predicted = probe(encoder.eval()(inputs).cpu()).max(1)
    (gradient,) = torch.autograd.grad(best.sum(), inputs)
    return gradient.abs().amax(1).cpu(), predicted
