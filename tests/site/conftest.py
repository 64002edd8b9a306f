from contextlib import closing

import pytest

pytest.register_assert_rewrite("tests.site.office")

from headway.controller import groups  # noqa: E402
from headway.controller.main import open_store  # noqa: E402
from headway.protocol.home import Home  # noqa: E402
from tests.site.office import GROUPS, Office  # noqa: E402


@pytest.fixture
def office(tmp_path, monkeypatch):
    """A shared cluster with a node n1 of 4 CPUs, at the start of 2030."""
    monkeypatch.setattr(groups, "of", lambda user, now: GROUPS.get(user, ()))
    store, _ = open_store(Home(tmp_path), "root", True)
    with closing(store.database):
        office = Office(store)
        office.add_node("n1", 4)
        yield office
        office.engine.rules.close()
