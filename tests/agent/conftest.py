import os
import tempfile
from pathlib import Path

import pytest

from tests.agent.rig import Rig


@pytest.fixture
def rig(tmp_path):
    rig = Rig(tmp_path)
    yield rig
    rig.close()


@pytest.fixture
def public_rig():
    """In a folder that other users can reach and write to."""
    with tempfile.TemporaryDirectory(prefix="headway-shared-") as root:
        os.chmod(root, 0o755)
        rig = Rig(Path(root))
        rig.work.chmod(0o1777)
        rig.tmp.chmod(0o1777)
        yield rig
        rig.close()


@pytest.fixture
def node(rig):
    return rig.node().start()
