"""A real Slurm for the cases of this folder, which `make test-slurm` runs on it."""

import contextlib
import os
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

IN_USE = "AGAINST_SLURM" in os.environ
only_headway = pytest.mark.skipif(IN_USE, reason="needs Headway")

_SCRIPT = Path(__file__).parents[2] / "peers/slurm-loopback.sh"
_LIKE_HEADWAY = """
PriorityType=priority/multifactor
PriorityWeightAge=0
PriorityWeightPartition=1000
JobAcctGatherType=jobacct_gather/linux
JobAcctGatherFrequency=1
"""


@contextlib.contextmanager
def slurm(nodes, port, conf="", **settings):
    """Nodes of 4 CPUs and 8000 MB. Gives the variables by which commands find them."""
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "use `make test-slurm`"
    env = os.environ | {"MEM_MB": "8000", "EXTRA_CONF": _LIKE_HEADWAY + conf, **settings}
    with tempfile.TemporaryDirectory(dir="/tmp", prefix="slurm-") as directory:
        os.chmod(directory, 0o755)  # or munged refuses to put its socket there
        subprocess.run(
            [_SCRIPT, "start", directory, str(nodes), "4", str(port)], env=env, check=True
        )
        try:
            yield {"SLURM_CONF": f"{directory}/slurm.conf"}
        finally:
            subprocess.run([_SCRIPT, "stop", directory], check=True)
