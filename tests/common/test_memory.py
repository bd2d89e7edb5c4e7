"""The one memory limit, which tables and images share."""

import psutil
import pytest

from fcl_ext._common import memory as _memory
from fcl_ext._images.data.images import empty_images


@pytest.fixture
def container(tmp_path, monkeypatch):
    """The file in which a container states its limit."""
    monkeypatch.setattr(_memory, "_CONTAINER_LIMITS", [tmp_path / "absent", tmp_path / "max"])
    return tmp_path / "max"


def test_images_are_refused_at_the_containers_limit(container):
    container.write_text(f"{psutil.Process().memory_info().rss + 2**28}\n")
    assert empty_images(1024, 1, 256).shape == (1024, 1, 256, 256)
    with pytest.raises(ValueError, match=r"images of 256 × 256 pixels needs about 384\.0 MiB"):
        empty_images(1024, 3, 256)


def test_a_container_without_a_limit_has_the_machines(container):
    container.write_text("max\n")
    assert 0 < _memory.available_bytes() <= psutil.virtual_memory().total
