"""A SimCLR script written with lightly, in which the Fisher loss takes NT-Xent's place.

Two lines change, and both are marked. Needs `pip install ".[train]"`.
"""

import torch
from lightly.models.modules import SimCLRProjectionHead
from lightly.transforms import SimCLRTransform
from PIL import Image
from sklearn.datasets import load_digits
from torch import nn
from torch.utils.data import DataLoader, Dataset

import fcl_ext  # new


class Digits(Dataset):
    """Stands in for your images."""

    images = (load_digits().images[:512] * 15).astype("uint8")
    transform = SimCLRTransform(input_size=16, min_scale=0.5, cj_prob=0, gaussian_blur=0, hf_prob=0)

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, index: int) -> list[torch.Tensor]:
        return self.transform(Image.fromarray(self.images[index]).convert("RGB"))


torch.manual_seed(0)
device = "cuda" if torch.cuda.is_available() else "cpu"
backbone = nn.Sequential(nn.Conv2d(3, 16, 5, stride=2), nn.BatchNorm2d(16), nn.ReLU(), nn.Flatten())
model = nn.Sequential(backbone, SimCLRProjectionHead(16 * 6 * 6, 128, 32)).to(device)
loader = DataLoader(Digits(), batch_size=128, shuffle=True, drop_last=True)
optimizer = torch.optim.SGD(model.parameters(), lr=0.06)

criterion = fcl_ext.FisherLoss()  # was lightly.loss.NTXentLoss()

for epoch in range(5):
    total = 0.0
    for x0, x1 in loader:
        loss = criterion(model(x0.to(device)), model(x1.to(device)))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        total += loss.item()
    # Unlike NT-Xent, it is below zero and falls further.
    print(f"epoch {epoch}: loss {total / len(loader):.3f}")
