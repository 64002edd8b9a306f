import contextlib

import pytest

pytest.register_assert_rewrite("tests.faults.machines")

from tests.faults.machines import Room  # noqa: E402
from tests.store.server import postgres, url  # noqa: E402

__all__ = ["postgres", "url"]


@pytest.fixture
def _machines():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def room(_machines, new_site):
    """The machines are asked for first, so that they outlast the daemons on them."""
    room = Room(new_site, _machines)
    yield room
    for name in room.machines:
        room.mend(name)
