"""Pictures of a trained encoder."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from torch import nn

from fcl_ext._images.data import Dataset
from fcl_ext.training.evaluation import saliency

_EXAMPLES = 8


def spectrum_figure(history: Sequence[dict[str, Any]]) -> Figure:
    """One curve of a training batch's Fisher eigenvalues for each recorded step."""
    figure = Figure(figsize=(6, 4), layout="constrained")
    axes = figure.subplots()
    steps = Normalize(0, history[-1]["step"])
    for record in history:
        values = np.array(record["spectrum"][::-1])
        colour = colormaps["viridis"](steps(record["step"]))
        axes.plot(np.arange(1, len(values) + 1), values.clip(1e-6), color=colour)
    axes.set(xlabel="index", ylabel="Fisher eigenvalue", yscale="log")
    figure.colorbar(ScalarMappable(steps, "viridis"), ax=axes, label="step")
    return figure


def saliency_figure(
    models: Mapping[str, tuple[nn.Module, nn.Linear]], data: Dataset, device: torch.device
) -> Figure:
    """A row of test images, and below it each model's maps with the classes that it predicts."""
    shown = data.test[data.test.shuffled_rows()[:_EXAMPLES]]
    colours = shown.images[:, : 3 if shown.images.shape[1] >= 3 else 1]
    rows = [("label", colours.permute(0, 2, 3, 1), shown.labels, "gray")]
    for name, (encoder, probe) in models.items():
        rows.append((name, *saliency(encoder.to(device), probe, shown.inputs(device)), "inferno"))
    figure = Figure(figsize=(1.2 * len(shown) + 0.3, 1.45 * len(rows)), layout="constrained")
    grid = figure.subplots(len(rows), len(shown), squeeze=False)
    for line, (name, pictures, labels, palette) in zip(grid, rows, strict=True):
        line[0].set_ylabel(name)
        for axes, picture, label in zip(line, pictures, labels.tolist(), strict=True):
            axes.imshow(picture.numpy(), cmap=palette)
            axes.set(xticks=[], yticks=[])
            axes.set_title(data.classes[label][:16], fontsize=9, parse_math=False)
    return figure
