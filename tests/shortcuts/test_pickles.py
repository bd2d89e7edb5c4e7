import pickle
from pathlib import Path

from torch.testing import assert_close


def test_what_an_earlier_release_pickled_still_gives_its_results():
    stored = pickle.loads(Path(__file__).with_name("4e3d95a.pickle").read_bytes())
    for fitted, images, erased in stored["filters"]:
        assert not images.equal(erased)
        assert_close(fitted(images), erased)
    sampler, batches = stored["sampler"]
    assert list(sampler) == batches
