"""A root agent that serves every user. `nobody` and `daemon` stand for two of them."""

import os
import pwd
import subprocess
from pathlib import Path

import psutil
import pytest

from headway.model.jobs import Program, Slice
from headway.protocol import link
from headway.protocol.streams import ReadFile

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="serving every user needs root")


@pytest.fixture
def rig(public_rig):
    return public_rig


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


def test_short_tasks_have_only_their_users_ids_and_nothing_of_the_launchers(rig, node):
    probe = "grep -E '^(Uid|Gid|CapPrm|SigBlk)' /proc/self/status; ls /proc/$$/fd; echo $PPID"
    parents = set()
    for user in ("nobody", "daemon"):
        account = pwd.getpwnam(user)
        for part in node.in_one_slot(*[probe] * 20, user=user):
            assert node.ended(part).exit_code == 0
            uid, gid, *masks, parent = rig.text(f"{part[0]}.out").splitlines()
            assert uid.split()[1:] == [str(account.pw_uid)] * 4
            assert gid.split()[1:] == [str(account.pw_gid)] * 4
            assert [int(each.split()[-1], 16) for each in masks] == [0, 0, 0, 1, 2]
            assert (rig.work / f"{part[0]}.out").owner() == user
            parents.add((user, parent))
    assert len(parents) < 40


def test_a_task_of_the_launcher_ends_as_any_job_does(rig, node, secret):
    texts = {
        "exit 3": ("exit", 3),
        "kill -9 $$": ("exit", 137),
        "sleep 0.2; exit 4": ("exit", 4),
        "sleep 600 & echo $! > stray": ("exit", 0),
        "touch $TMPDIR/x": ("exit", 0),
        "cat secret": ("exit", 1),
        "exec sleep 600": ("timeout", 143),
    }
    parts = node.in_one_slot(*texts, time=2.0, user="nobody")
    assert [(end.how, end.exit_code) for end in map(node.ended, parts)] == list(texts.values())
    assert not psutil.pid_exists(int(rig.text("stray")))
    (part,) = node.in_one_slot("true", output="secret", user="nobody")
    assert "Permission denied" in node.ended(part).message and secret.read_text() == "root's\n"


def test_a_task_that_stops_its_launcher_is_still_held_to_its_limit(rig, node):
    (part,) = node.in_one_slot("kill -STOP $PPID; exec sleep 600", time=0.5, user="nobody")
    assert node.ended(part).how == "timeout"
    assert node.run("true", user="nobody").exit_code == 0


def test_a_task_that_outlives_its_launcher_is_not_charged_for_earlier_ones(rig, node):
    *earlier, last = map(node.ended, node.in_one_slot(*["true"] * 80, "sleep 0.1", user="nobody"))
    assert last.cpu_seconds < sum(end.cpu_seconds for end in earlier) / 2


def test_a_job_that_ends_before_its_start_does_not_spoil_the_next(rig, node):
    how = {"slices": (Slice(node.name, 1, 1),), "slot": 1, "user": "nobody"}
    empty = rig.order(**how)
    last = rig.order("true", **how | {"user": "daemon"})
    node.send(rig.order("true", **how), empty, last)
    assert node.ended(empty.part).message == "There is no command to run."
    assert (node.ended(last.part).how, node.ended(last.part).exit_code) == ("exit", 0)


def test_a_short_task_does_not_overwrite_an_earlier_file(rig, node):
    (rig.work / "log").write_text("earlier\n")
    (part,) = node.in_one_slot("echo new", output="log{unique}", unique=None, user="nobody")
    assert node.ended(part).unique == ".2"
    assert (rig.text("log"), rig.text("log.2")) == ("earlier\n", "new\n")


def test_a_pack_is_its_users_and_is_written_with_their_rights(rig, node, secret):
    (rig.work / "pack").mkdir(0o777)
    (rig.work / "pack").chmod(0o777)
    (rig.work / "pack/n1.0.pack").touch()
    (rig.work / "pack/n1.0.pack").chmod(0o666)  # somebody else's
    texts = [f"echo {number} > /dev/stdout" for number in range(5)]
    ends = [
        node.ended(part) for part in node.in_one_slot(*texts, output="", pack="pack", user="nobody")
    ]
    pack = rig.work / "pack/n1.1.pack"
    assert pack.owner() == "nobody" and not (rig.work / "pack/n1.0.pack").read_bytes()
    assert [pack.read_bytes()[slice(*end.span)] for end in ends] == [b"%d\n" % n for n in range(5)]

    (rig.work / "links").mkdir()
    (rig.work / "links/n1.0.pack").symlink_to(secret)
    ended = node.run("echo x", user="nobody", output="", pack="links")
    assert "Permission denied" in ended.message and secret.read_text() == "root's\n"


def test_output_that_the_disk_cannot_take_fails_its_job(rig):
    (rig.work / "small").mkdir()
    mounting = f'mount -t tmpfs -o size=64k none {rig.work}/small && exec "$@"'
    node = rig.node(user=None).start(prefix=["unshare", "--mount", "sh", "-c", mounting, "-"])
    ended = node.run("head -c 200000 /dev/zero", user="nobody", output="", pack="small")
    assert ended.how == "launch" and "No space left" in ended.message
