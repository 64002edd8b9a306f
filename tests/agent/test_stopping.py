"""Stops, signals, limits and what is measured."""

import signal
import sys

import pytest

from headway.model.jobs import Slice, Templates, Warn
from headway.protocol import link
from tests.agent.rig import alive

MIB = 1 << 20
STUBBORN = b"""
(setsid env -i sh -c 'trap "" TERM; echo $$ >> pids; exec sleep 60' &)
sh -c 'echo $$ >> pids; kill -STOP $$' &
(trap "" TERM; sh -c 'echo $$ >> pids; exec sleep 60' &)
until [ "$(cat pids | wc -l)" = 3 ]; do sleep 0.01; done 2> /dev/null
echo ready
"""


def python(code):
    return (sys.executable, "-IS", "-c", code)


@pytest.mark.parametrize("how", ["stopped", "timeout", "exit"])
def test_no_descendant_survives(rig, node, how):
    part = node.launch(script=STUBBORN + (b"" if how == "exit" else b"trap '' TERM; sleep 60"))
    rig.text(part)
    if how != "exit":
        node.send(link.Stop(part) if how == "stopped" else link.Retime(part, 0.1))

    assert node.ended(part).how == how
    assert [alive(int(pid)) for pid in rig.text("pids").split()] == [False] * 3


def test_the_grace_lets_a_job_clean_up_and_the_notice_comes_last(rig, node):
    script = "trap 'sleep 0.1; echo saved; exit 5' INT; echo ready; while :; do sleep 0.02; done"
    notices = Templates(end_notices={"cancelled": "job {id} cancelled on {node}"})
    part = node.launch(script, stop_signal=signal.SIGINT, grace=60, templates=notices)
    rig.text(part)
    node.send(link.Stop(part, "cancelled"))

    assert (node.ended(part).how, node.ended(part).exit_code) == ("stopped", 5)
    assert rig.text(part) == f"ready\nsaved\njob {part[0]} cancelled on n1\n"


def test_a_second_stop_shortens_the_grace(rig, node):
    part = node.launch("trap '' TERM; echo ready; sleep 600", grace=600)
    rig.text(part)
    node.send(link.Stop(part), link.Stop(part, grace=0))
    assert node.ended(part).signal == signal.SIGKILL


def test_signals_reach_their_targets(rig, node):
    def listener(name):
        traps = "; ".join(f"trap 'echo {name} {s} >> got' {s}" for s in ("USR1", "USR2", "WINCH"))
        return f"{traps}; echo > {name}; while :; do sleep 0.02; done"

    job = node.launch(f"({listener('child')}) & {listener('main')}")
    node.launch(listener("step"), part=(*job[:2], 1))
    for name in ("main", "child", "step"):
        rig.text(name)
    node.send(
        link.Signal(job, signal.SIGUSR1, "main"),
        link.Signal(job, signal.SIGUSR2, "steps"),
        link.Signal(job, signal.SIGWINCH, "all"),
    )
    rig.until(lambda: rig.text("got").count("WINCH") == 3 and rig.text("got").count("USR") >= 2)
    got = [line for line in sorted(rig.text("got").splitlines()) if "USR" in line]
    assert got == ["main USR1", "step USR2"]


def test_the_warning_follows_a_new_limit(rig, node):
    script = "trap 'echo warned; exit 7' USR1; echo ready; while :; do sleep 0.02; done"
    part = node.launch(script, time=3600, warn=Warn(signal.SIGUSR1, 600, "main"))
    rig.text(part)
    node.send(link.Retime(part, 600.1))
    assert (node.ended(part).how, node.ended(part).exit_code) == ("exit", 7)


def test_out_of_memory_is_named(node):
    hog = python("import time; x = b'x' * (80 << 20); time.sleep(60)")
    ended = node.run(*hog, slices=(Slice("n1", 1, 1, 40 * MIB),))
    assert ended.how == "out-of-memory"
    assert "40M" in ended.message
    assert ended.peak_memory > 40 * MIB


def test_a_step_falls_under_its_jobs_memory(node):
    job = node.launch(runs="nothing", slices=(Slice("n1", 1, 1, 40 * MIB),))
    step = node.run(
        *python("import time; x = b'x' * (80 << 20); time.sleep(60)"), part=(*job[:2], 1)
    )
    assert (step.how, node.ended(job).how) == ("out-of-memory", "out-of-memory")


def test_pages_shared_between_processes_count_once(node):
    code = "import os, time; x = b'x' * (50 << 20); os.fork(); os.fork(); time.sleep(0.6)"
    ended = node.run(*python(code), slices=(Slice("n1", 1, 1, 100 * MIB),))
    assert (ended.how, ended.exit_code) == ("exit", 0)
    assert 50 * MIB < ended.peak_memory < 100 * MIB


def test_usage_is_the_jobs_own(rig, node):
    burn = "import time\nx = b'x' * (60 << 20)\nwhile time.process_time() < 0.2: pass"
    orphan = f'({sys.executable} -IS -c "{burn}" && touch done &)'
    ended = node.run(f"{orphan}; until [ -e done ]; do sleep 0.1; done")
    assert 0.2 <= ended.cpu_seconds < 2
    assert 60 * MIB < ended.peak_memory < 90 * MIB

    # Neither the job before it nor the supervisor's own size shows in a small job's figures.
    small = node.run("sleep 0.2")
    assert small.cpu_seconds < 0.1
    assert small.peak_memory < 5 * MIB

    part = node.launch("sleep 60")
    beats = lambda: node.seen(link.Heartbeat)  # noqa: E731
    rig.until(
        lambda: [peak for beat in beats() for of, _, peak in beat.usage if of == part and peak]
    )


def test_a_slot_runs_in_order_and_gives_back_what_has_not_begun(rig, node):
    first = node.launch("echo; until [ -e go ]; do sleep 0.01; done", slot=7)
    rest = [node.launch(f"echo {number} >> order", slot=7) for number in range(5)]
    rig.text(first)
    node.send(link.Recall(first), link.Recall(rest[1]), link.Stop(rest[3]), link.Stop((99, 1, 0)))
    assert {node.ended(part).how for part in (rest[1], rest[3], (99, 1, 0))} == {"unused"}

    (rig.work / "go").touch()
    node.ended(rest[4])
    assert rig.text("order") == "0\n2\n4\n"
    ran = [ended.part for ended in node.seen(link.Ended) if ended.how == "exit"]
    assert ran == [first, rest[0], rest[2], rest[4]]


def test_failing_tasks_leak_no_descriptors(rig):
    node = rig.node().start(prefix=["sh", "-c", 'ulimit -n 64; exec "$@"', "-"])
    kinds = [{}, {"input": "absent"}, {"directory": "/absent"}, {"streams": True, "output": ""}]
    held = (Slice("n1", 1, 1),)
    tasks = [rig.order("absent", slices=held, slot=1, **fields) for fields in kinds * 70]
    node.send(*tasks)
    node.ended(tasks[-1].part)
    assert [ended.how for ended in node.seen(link.Ended)] == ["launch"] * len(tasks)
    assert node.run("true").exit_code == 0


@pytest.mark.parametrize("by_the_controller", [0.0, 3600.0])
def test_the_node_times_a_suspension_itself(rig, node, by_the_controller):
    part = node.launch("echo started; sleep 60")
    rig.text(part)
    node.send(link.Signal(part, signal.SIGSTOP, lends=True), link.Retime(part, None))
    node.run("sleep 1")
    node.send(
        link.Signal(part, signal.SIGCONT, lends=False),
        link.Retime(part, 1 + by_the_controller, by_the_controller),
    )
    ended = node.ended(part)
    assert ended.how == "timeout" and ended.ended_at - ended.started_at >= 1.9  # one second of each
