"""Training past a shortcut in a loop of your own, with the parts of ``fcl train --robust``.

The digits get eight channels of random bits, which tell the images apart and say nothing of their
class. Needs scikit-learn, for the data and the probe.
"""

from collections.abc import Iterable

import torch
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from torch import Tensor, nn
from torch.utils.data import DataLoader

import fcl_ext
from fcl_ext.shortcuts import InvariantFilter, NeighbourSampler

torch.manual_seed(0)
digits = load_digits()
pictures = torch.tensor(digits.images, dtype=torch.float32)[:, None] / 16
bits = torch.randint(2, (len(pictures), 8, 1, 1)).expand(-1, -1, 8, 8)
images = torch.cat([pictures, bits], 1)


def augment(batch: Tensor) -> Tensor:
    """Zooms and shifts each image a little, which leaves a constant channel as it is."""
    moves = torch.eye(2, 3) + 0.3 * (torch.rand(len(batch), 2, 3) - 0.5)
    grid = nn.functional.affine_grid(moves, list(batch.shape), align_corners=False)
    return nn.functional.grid_sample(batch, grid, padding_mode="border", align_corners=False)


def network() -> nn.Sequential:
    layers = [nn.Flatten(), nn.Linear(9 * 8 * 8, 256), nn.BatchNorm1d(256), nn.ReLU()]
    return nn.Sequential(*layers, nn.Linear(256, 32))


def train(model: nn.Module, loader: Iterable[Tensor], epochs: int) -> Tensor:
    """Returns the trained model's embeddings of all images."""
    criterion, optimizer = fcl_ext.FisherLoss(), torch.optim.Adam(model.train().parameters(), 3e-3)
    for _ in range(epochs):
        for batch in loader:
            optimizer.zero_grad()
            criterion(model(augment(batch)), model(augment(batch))).backward()
            optimizer.step()
    return model.eval()(images).detach()


def accuracy(features: Tensor) -> float:
    probe = LogisticRegression(max_iter=500)
    return cross_val_score(probe, (features / features.std(0)).numpy(), digits.target, cv=3).mean()


shuffled = DataLoader(images, batch_size=128, shuffle=True, drop_last=True)
plain = train(network(), shuffled, epochs=16)

# Erase what augmentation never moves. The filter is a layer, so inference gets it too.
erase = InvariantFilter().fit((augment(batch), augment(batch)) for batch in shuffled)
model = nn.Sequential(erase, network())
first = train(model, shuffled, epochs=8)

# Go on among neighbours, where what the model knows so far tells no images apart.
neighbours = DataLoader(images, batch_sampler=NeighbourSampler(first, batch_size=128))
second = train(model, neighbours, epochs=8)
robust = torch.cat([first, second, erase.coordinates(images)], 1)

print(f"erased {len(erase.ratios)} directions")
print(f"accuracy: plain {accuracy(plain):.2f}, robust {accuracy(robust):.2f}")
