import contextlib

import pytest

from tests.protocol.rig import Rig


@pytest.fixture
def rig():
    rig = Rig()
    with contextlib.closing(rig.store.database):
        rig.add_node()
        yield rig
