import pytest

pytest.register_assert_rewrite("tests.web.rig")

from tests.web.rig import serving  # noqa: E402


@pytest.fixture(scope="session")
def _common_server(_common_site):
    with serving(_common_site) as server:
        yield server


@pytest.fixture
def web(site, _common_server):
    """`headway web` for the cluster of `site`."""
    return _common_server
