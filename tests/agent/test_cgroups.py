"""The cgroup v2 path, on a real kernel.

HEADWAY_TEST_CGROUP names a cgroup that holds no process, passes the memory controller on to its
children, and may be written by the tests.
"""

import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from headway.model.jobs import Slice
from headway.protocol import link
from tests.agent.rig import alive

PARENT = os.environ.get("HEADWAY_TEST_CGROUP")
pytestmark = pytest.mark.skipif(not PARENT, reason="HEADWAY_TEST_CGROUP names no cgroup v2")

LIMITED = (Slice("n1", 1, 1, 40 << 20),)
HOG = (sys.executable, "-IS", "-c", "x = b'x' * (80 << 20)")


@pytest.fixture
def cgroup(rig):
    path = Path(PARENT) / f"test-{os.urandom(4).hex()}"
    path.mkdir()
    os.setxattr(path, "user.delegate", b"1")
    yield path
    (path / "cgroup.kill").write_text("1")
    rig.until(lambda: "populated 0" in (path / "cgroup.events").read_text())
    for directory, _, _ in os.walk(path, topdown=False):
        os.rmdir(directory)


def inside(path):
    return ["sh", "-c", f'echo 0 > {path}/cgroup.procs; exec "$@"', "-"]


@pytest.fixture
def node(rig, cgroup):
    rig.config = link.Configure(heartbeat=5)  # quicker ones would keep an emulated CPU busy
    node = rig.node().start(prefix=inside(cgroup))
    assert node.hello.containment == "cgroup"
    return node


def test_the_kernel_enforces_the_limit(node, cgroup):
    ended = node.run(*HOG, slices=LIMITED)
    assert (ended.how, ended.signal) == ("out-of-memory", signal.SIGKILL)
    assert 30 << 20 < ended.peak_memory < 60 << 20
    assert ended.cpu_seconds > 0
    assert node.run(*HOG, slices=(Slice("n1", 1, 1, 200 << 20),)).exit_code == 0
    assert not list(cgroup.glob("job-*"))


def test_a_step_has_its_own_limit_or_its_jobs(node):
    job = node.launch(runs="nothing", slices=(Slice("n1", 1, 1, 60 << 20),))
    assert node.run(*HOG, part=(*job[:2], 1), slices=LIMITED).how == "out-of-memory"
    assert node.run("true", part=(*job[:2], 2)).exit_code == 0
    assert node.run(*HOG, part=(*job[:2], 3)).how == "out-of-memory"
    assert node.ended(job).how == "out-of-memory"


@pytest.mark.parametrize("how", ["stopped", "lost"])
def test_a_hidden_process_is_killed_after_a_restart(rig, node, cgroup, how):
    part = node.launch("trap '' TERM; (setsid env -i sleep 600 & echo $! $PPID); sleep 600")
    hidden, supervisor = map(int, rig.text(part).split())
    node.kill()
    if how == "lost":
        psutil.Process(supervisor).parent().kill()
        os.kill(supervisor, signal.SIGKILL)
    node.start(prefix=inside(cgroup / "daemons"))
    node.send(link.Stop(part))
    assert (node.ended(part).how, alive(hidden)) == (how, False)
    assert not list(cgroup.glob("job-*"))


def test_a_node_offers_no_more_than_its_cgroup_may_use(cgroup):
    (cgroup / "memory.max").write_text("300M")
    code = "from headway.agent.hardware import detection; print(detection.detect(gpus=0).memory)"
    said = subprocess.check_output([*inside(cgroup), sys.executable, "-c", code])
    assert int(said) == 300 << 20
