"""Tasks in the midst of a slot's queue are started and ended in fewer steps than other jobs."""

import os
import sys

import psutil
import pytest
from msgspec.structs import replace

from headway.model.jobs import Slice, Templates
from headway.protocol import link
from tests.agent.rig import ME

WARM = ("true", "true")  # the first of a slot sets up what the others take over


@pytest.fixture(params=["own", "another"])
def user(request):
    if request.param == "another" and os.geteuid() != 0:
        pytest.skip("serving every user needs root")
    return "nobody" if request.param == "another" else ME


@pytest.fixture
def rig(public_rig):
    return public_rig


@pytest.fixture
def node(rig, user):
    return rig.node(user=ME if user == ME else None).start()


def test_a_task_sees_and_reports_what_it_would_by_itself(rig, node, user):
    probe = (
        'env | sed "s|$TMPDIR||; s/$HEADWAY_SUPERVISOR//; s/$HEADWAY_JOB_ID$/ID/" | sort; '
        "umask; pwd; ls /proc/$$/fd; "
        "stat -c %a%U $TMPDIR; cat /proc/self/oom_score_adj $HEADWAY_HOSTFILE; "
        "grep -E '^(SigBlk|Cpus_allowed:|Uid)' /proc/self/status; echo problem >&2; "
        "grep SigIgn /proc/self/status | tail -c 8"  # the C library keeps higher ones to itself
    )
    how = {"user": user, "umask": 0o027, "environment": {"A": "b c"}, "error": "{own_id}.err"}
    how["templates"] = Templates({"NAMED": "{name}/{node}"})
    rig.numbers = iter(range(7001, 8000))
    alone = node.run("sh", "-c", probe, **how)
    amid = [node.ended(part) for part in node.in_one_slot(*[probe] * 8, **how)]

    def plain(end):
        assert end.logs == (("output", f"{end.part[0]}.out"), ("error", f"{end.part[0]}.err"))
        assert end.started_at < end.ended_at and end.cpu_seconds > 0
        varying = dict.fromkeys(("started_at", "ended_at", "cpu_seconds", "system_seconds"), 0)
        end_itself = replace(end, part=(), logs=(), traffic=None, peak_memory=0, **varying)
        return end_itself, rig.text(end.part).splitlines(), rig.text(f"{end.part[0]}.err")

    for end in amid:
        assert plain(end) == plain(alone)


def test_the_supervisor_waits_for_such_a_task_itself(rig):
    node = rig.node().start()
    places = "".join(map(rig.text, node.in_one_slot(*["cat /proc/$PPID/wchan; echo"] * 20)))
    if not places.strip("0\n"):
        pytest.skip("this kernel does not say where a process waits")
    assert "sigtimedwait" in places


def test_one_that_does_not_simply_succeed_ends_as_any_job_does(rig, node, user):
    texts = {
        "exit 3": ("exit", 3, None),
        "kill -9 $$": ("exit", 137, 9),
        "sleep 0.1; exit 4": ("exit", 4, None),
        "sleep 0.1": ("exit", 0, None),
        "sleep 600 & echo $! > stray": ("exit", 0, None),
        "touch $TMPDIR/x": ("exit", 0, None),
        "rmdir $TMPDIR": ("exit", 0, None),
        "exec sleep 600": ("timeout", 143, 15),
    }
    parts = node.in_one_slot(*(one for text in texts for one in (*WARM, text)), user=user, time=1.5)
    ends = [(end.how, end.exit_code, end.signal) for end in map(node.ended, parts)]
    assert ends[2::3] == list(texts.values())
    assert set(ends[::3] + ends[1::3]) == {("exit", 0, None)}
    assert not psutil.pid_exists(int(rig.text("stray")))
    rig.until(lambda: not os.listdir(rig.tmp))


def test_one_that_lasts_can_be_stopped_and_those_behind_it_recalled(rig, node, user):
    *_, long, behind = node.in_one_slot(*WARM, "echo; exec sleep 600", "echo", user=user)
    rig.text(long)
    node.send(link.Recall(behind), link.Stop(long))
    assert (node.ended(long).how, node.ended(behind).how) == ("stopped", "unused")


def test_one_that_cannot_start_says_why_once(rig, node, user):
    how = {"slices": (Slice("n1", 1, 1),), "slot": 1, "user": user}
    orders = [rig.order(name, **how) for name in (*WARM, "absent", "true", "true")]
    node.send(*orders)
    ends = [node.ended(order.part) for order in orders]
    assert [end.exit_code for end in ends] == [0, 0, 127, 0, 0] and ends[2].how == "launch"
    assert rig.text(orders[2].part) == f"headway: {ends[2].message}\n"


def test_none_overwrites_an_earlier_file(rig, node, user):
    rig.numbers = iter(range(1, 100))
    (rig.work / "3").write_text("earlier\n")
    parts = node.in_one_slot(*["echo new"] * 5, user=user, output="{own_id}{unique}")
    assert [node.ended(part).unique for part in parts] == ["", "", ".2", "", ""]
    assert (rig.text("3"), rig.text("3.2")) == ("earlier\n", "new\n")


def test_packed_output_is_whole_whatever_its_length(rig, node, user):
    sizes = [5, 5, 0, 5, 300_000, 300_000, 5, 65_536, 5, 5]
    texts = [f"yes {place} | head -c {size}" for place, size in enumerate(sizes)]
    ends = list(map(node.ended, node.in_one_slot(*texts, user=user, output="", pack="pack")))
    pack = (rig.work / "pack/n1.0.pack").read_bytes()
    expected = [(b"%d\n" % place * size)[:size] for place, size in enumerate(sizes)]
    assert [pack[slice(*end.span)] for end in ends] == expected
    assert {end.logs for end in ends} == {(("output", f"{rig.work}/pack/n1.0.pack"),)}


def test_one_that_lasts_into_another_second_reports_the_file_that_it_writes(rig):
    node, text = rig.node().start(), "kill -STOP $PPID; sleep 1; kill -CONT $PPID; echo x; exit 1"
    *_, part = node.in_one_slot(*WARM, text, output="{own_id}.{started_at}")
    ((_, name),) = node.ended(part).logs
    assert (rig.work / name).read_text() == "x\n"


def test_a_node_that_can_start_no_process_is_at_fault_and_not_the_task(rig):
    patch = (
        "import errno, os; real = os.posix_spawn\n"
        "def spawn(path, words, *others, **more):\n"
        "    if words[-1] == 'starved': raise OSError(errno.EAGAIN, '')\n"
        "    return real(path, words, *others, **more)\n"
        "os.posix_spawn = spawn\n"
    )
    agent = (
        "import runpy, sys; from headway.agent import interpreter; del sys.argv[:3]; "
        f"interpreter._BOOT = {patch!r} + interpreter._BOOT; "
        "runpy.run_module(sys.argv[0], run_name='__main__')"
    )
    node = rig.node().start(prefix=(sys.executable, "-c", agent))
    alone = node.run("sh", "-c", "starved")
    amid = node.ended(node.in_one_slot(*WARM, "starved")[-1])
    assert (amid.how, amid.message) == (alone.how, alone.message) and amid.how == "node-fault"


def test_none_is_given_back_after_the_end_that_tells_the_controller_it_has_begun(rig, node, user):
    parts = node.in_one_slot(*["echo; sleep 0.01"] * 200, user=user)
    rig.text(parts[3])
    node.send(*map(link.Recall, reversed(parts)))
    unused = next(place for place, part in enumerate(parts) if node.ended(part).how == "unused")
    reported = [end.part for end in node.seen(link.Ended)]
    assert reported.index(parts[unused]) < reported.index(parts[unused - 1])
