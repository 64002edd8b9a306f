"""A root agent that serves every user. `nobody` and `daemon` stand for two of them."""

import os
import pwd
import subprocess
import tempfile
from pathlib import Path

import psutil
import pytest

from headway.model.jobs import Program, Slice
from headway.protocol import link
from headway.protocol.streams import ReadFile
from tests.agent.rig import Rig

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="serving every user needs root")


@pytest.fixture
def rig():
    with tempfile.TemporaryDirectory(prefix="headway-shared-") as root:
        os.chmod(root, 0o755)
        rig = Rig(Path(root))
        rig.work.chmod(0o1777)
        rig.tmp.chmod(0o1777)
        yield rig
        rig.close()


@pytest.fixture
def node(rig):
    return rig.node(user=None).start(prefix=["setpriv", "--groups", "4,6"])


@pytest.fixture
def secret(rig):
    path = rig.work / "secret"
    path.write_text("root's\n")
    path.chmod(0o600)
    return path


def test_a_job_has_only_its_users_ids(rig, node):
    user = pwd.getpwnam("nobody")
    script = b"grep -E '^(Uid|Gid|Groups|CapPrm)' /proc/$$/status; mkdir $TMPDIR/x; echo $HOME"
    ended = node.run(script=script, user="nobody", output="made/out")
    uid, gid, groups, capabilities, home = map(str.split, rig.text("made/out").splitlines())

    assert ended.exit_code == 0
    assert (uid[1:], gid[1:]) == ([str(user.pw_uid)] * 4, [str(user.pw_gid)] * 4)
    assert set(map(int, groups[1:])) == set(os.getgrouplist("nobody", user.pw_gid))
    assert (int(capabilities[1], 16), home) == (0, [user.pw_dir])
    assert (rig.work / "made").owner() == (rig.work / "made/out").owner() == "nobody"
    assert os.listdir(rig.tmp) == []


@pytest.mark.parametrize("procs", [1, 2])
def test_paths_are_opened_with_the_users_rights(rig, node, secret, procs):
    (rig.work / "link").symlink_to(secret)
    (rig.work / "closed").mkdir(0o700)
    for fields in ({"output": "link"}, {"input": "link"}, {"directory": f"{rig.work}/closed"}):
        ended = node.run("cat", user="nobody", slices=(Slice("n1", procs, procs),), **fields)
        assert ended.how == "launch"
        assert "Permission denied" in ended.message
    assert secret.read_text() == "root's\n"


def test_logs_and_notices_have_the_users_rights(rig, node, secret):
    result, data = node.call(ReadFile("n1", 1, 1, 0, str(secret), 0), user="nobody")
    assert (result["error"]["kind"], data) == ("Forbidden", b"")
    node.send(link.Notify("nobody", Program(str(rig.work), notify="id -un > told"), {}))
    assert rig.text("told") == "nobody\n"


def test_a_stranger_can_read_nothing_of_a_job(rig, node):
    script = b"echo $$ $0 $TMPDIR; exec sleep 60 # swordfish"
    loader = {"LD_LIBRARY_PATH": "/swordfish"}
    pid, script, tmpdir = rig.text(
        node.launch(script=script, user="nobody", environment=loader)
    ).split()
    files = [path for path in node.directory.rglob("*") if path.is_file()]
    private = [path for path in files if path.name not in ("lock", "log", "incarnation")]
    assert Path(script) in private

    for path in [*private, f"/proc/{pid}/environ", tmpdir]:
        read = subprocess.run(["cat", path], user="daemon", extra_groups=[], capture_output=True)
        assert b"Permission denied" in read.stderr, path
    for process in psutil.Process(int(pid)).parents()[:3]:
        assert "swordfish" not in str(process.environ())


def test_a_supervisor_serves_one_user_after_another(rig, node):
    for user in ("nobody", "daemon"):
        part = node.run(script=b"id -un > /dev/stdout", user=user, streams=True, output="").part
        assert node.read(part)[0] == {(0, 1): f"{user}\n".encode()}
    assert "no user 'no-such-user'" in node.run("true", user="no-such-user").message
