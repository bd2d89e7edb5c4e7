import pytest


@pytest.fixture
def on_each_thread_count(set_threads):
    """Gives a call's results on one, two and three threads."""

    def run(function, *arguments, **options):
        results = []
        for count in (1, 2, 3):
            set_threads(count)
            results.append(function(*arguments, **options))
        return results

    return run
