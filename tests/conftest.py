import contextlib
import itertools

import pytest

pytest.register_assert_rewrite("tests.harness")

from tests.harness import Site  # noqa: E402


@pytest.fixture
def new_site(tmp_path):
    """Makes homes whose daemons are not started yet, and are stopped after the test."""
    numbers = itertools.count(1)
    with contextlib.ExitStack() as stack:

        def make(**how):
            return stack.enter_context(
                contextlib.closing(Site(tmp_path / str(next(numbers)), **how))
            )

        yield make


@pytest.fixture(scope="session")
def _common_site(tmp_path_factory):
    with contextlib.closing(Site(tmp_path_factory.mktemp("common"))) as site:
        yield site.up("--nodes", 2, "--cpus", 4, "--memory", "8000M")


@pytest.fixture
def site(_common_site, tmp_path):
    """Idle nodes n1 and n2, of 4 CPUs and 8000M, and an empty working directory.

    Tests take turns with this cluster, which is far quicker than starting one each. Its jobs and
    configuration are reset afterwards; one that harms daemons or nodes needs `new_site`.
    """
    site = _common_site
    site.dir = tmp_path
    yield site
    site.open_gate()
    for reservation in site.api.reservations():
        site.wire.ask("free", reservation=reservation.id)
    site.wire.ask("cancel", select={}, grace=0)
    site.api.wait(site.api.jobs(), timeout=60)
    site.configure("")
    site.wire.ask("node", action="resume", names=["n1", "n2"])
