"""The time of each recipe's loss, forward and backward, beside its peer's."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import normalize

from benchmarks.loss.recipe_data import (
    LOSSES,
    data_folder,
    digit_features,
    distances,
    standardised,
    write_page,
)
from benchmarks.timing import markdown_table, milliseconds, ratio, shape_name, time_in_turn


def cases(folder: Path) -> Iterator[tuple[str, Sequence[Tensor]]]:
    """A small batch of narrow outputs, as networks give them, and then the whole data."""
    features = {name: standardised(x) for name, x in digit_features(folder)[0].items()}
    frames = standardised(distances(folder))
    yield "Deep CCA", [features[name][:250, :10] for name in ("kar", "fou")]
    yield "Deep CCA", [features["kar"], features["fou"]]
    yield "Several modalities", [x[:250, :6] for x in features.values()]
    yield "Several modalities", [features[name] for name in ("kar", "fou", "zer")]
    for z in frames[:, :126, :4], frames:
        yield "Deep LDA", [z[:, 1:].flatten(0, 1)]
        yield "Deep TICA", [z[:, :-1].flatten(0, 1), z[:, 1:].flatten(0, 1)]
    yield "Coding rate", [normalize(features["kar"][:250, :16])[None]]
    yield "Coding rate", [normalize(features["pix"])[None]]


def step_of(
    loss: Callable[..., Tensor], inputs: Sequence[Tensor], dtype: torch.dtype
) -> Callable[[], object]:
    inputs = [z.to(dtype, copy=True).requires_grad_() for z in inputs]

    def step() -> object:
        torch.set_default_dtype(dtype)  # mlcolvar makes its own tensors in the default type.
        return torch.autograd.grad(loss(*inputs), inputs)

    return step


def row(loss: str, inputs: Sequence[Tensor]) -> list[str]:
    peer, recipe = LOSSES[loss]
    steps = {
        "recipe": step_of(recipe, inputs, torch.float32),
        "peer": step_of(peer, inputs, torch.float32),
        "peer in float64": step_of(peer, inputs, torch.float64),
    }
    ours, *others = time_in_turn(steps, rounds=7, seconds_per_turn=0.03).values()
    widths = " + ".join(str(z.shape[-1]) for z in inputs[1:])
    shape = shape_name(*inputs[0].shape[-2:]) + f" + {widths}" * bool(widths)
    return [loss, shape, milliseconds(ours), *(ratio(other, ours) for other in others)]


def main() -> None:
    warnings.filterwarnings("ignore", module="mlcolvar")
    rows = [row(*case) for case in list(cases(data_folder(__doc__)))]
    write_page(
        "The recipes' speed",
        "Forward and backward of the loss alone, on the features of [the real data]"
        "(recipe_results.md). The recipes take float32 and compute in float64. The last two "
        "columns are the peer's time over the recipe's, so above 1× the recipe is faster.",
        markdown_table(
            ["Loss", "Rows × columns", "Recipe, ms", "Peer, float32", "Peer, float64"],
            sorted(rows, key=lambda cells: list(LOSSES).index(cells[0])),
        ),
    )


if __name__ == "__main__":
    main()
