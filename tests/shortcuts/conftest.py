import pytest
import torch


@pytest.fixture
def scenes():
    """Seeded images with a photograph's falling spectrum, and colours that go together."""

    def make(count, side=16, seed=0):
        generator = torch.Generator().manual_seed(seed)
        noise = torch.randn(count, 4, side, side, generator=generator)
        noise = noise[:, :1] + 0.4 * noise[:, 1:]
        orders = torch.fft.fftfreq(side) * side
        falling = 1 / (1 + torch.hypot(orders[:, None], orders))
        images = torch.fft.ifft2(torch.fft.fft2(noise) * falling).real
        return 0.5 + 0.15 * images / images.std()

    return make
