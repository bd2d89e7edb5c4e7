import pytest


@pytest.fixture(params=[False, True], ids=["nvidia", "apple"])
def like_apple(request):
    return request.param
