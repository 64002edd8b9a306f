import pytest

from tests.store.server import postgres, url

pytest.register_assert_rewrite("tests.failover.stream")

from tests.failover.stream import Stream  # noqa: E402

__all__ = ["postgres", "url"]


@pytest.fixture
def new_stream(new_site, request):
    """Stopped before the sites are, or its next submission would start one of them again."""

    def start(site):
        stream = Stream(site)
        request.addfinalizer(stream.stop)
        return stream

    return start
