import pytest
from simt import plugin


@pytest.fixture
def emulator(request):
    if not request.config.getoption("--emulate-cuda"):
        pytest.skip("needs --emulate-cuda")
    return plugin.library()


@pytest.fixture
def machine(emulator):
    """The emulated card's settings, which are put back after the test."""
    settings = emulator.simt_machine().contents
    before = {name: getattr(settings, name) for name, _ in settings._fields_}
    yield settings
    for name, value in before.items():
        setattr(settings, name, value)
