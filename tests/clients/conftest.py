"""Real clients, each driven by a script in checks/ that prints `ok` on the right result.

`make test-clients` installs them apart and runs this folder with loopback as the only network,
since several listen on every address. Without CLIENTS_BIN, which it sets, nothing is collected.
"""

import os
import subprocess
from pathlib import Path

import pytest

from tests.compat.conftest import on_path  # noqa: F401

CHECKS = Path(__file__).parent / "checks"

collect_ignore_glob = [] if "CLIENTS_BIN" in os.environ else ["test_*.py"]


@pytest.fixture
def check(request, tmp_path):
    """Runs a script with the clients' Python, against the common site."""
    request.getfixturevalue("on_path")
    programs = os.environ["CLIENTS_BIN"]

    def run(script, *words):
        done = subprocess.run(
            [f"{programs}/python", CHECKS / script, *words],
            cwd=tmp_path,
            env=os.environ | {"HOME": str(tmp_path), "PATH": f"{os.environ['PATH']}:{programs}"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        assert done.stdout.splitlines()[-1] == "ok"

    return run
