"""Whichever of the node's processes dies, nothing is lost, left behind or run twice."""

import os
import shutil
import signal

import psutil
import pytest

from headway.agent import spool
from headway.model.jobs import Slice
from headway.protocol import link, pidlock
from tests.agent.rig import alive

GATED = "echo $$; until [ -e go ]; do sleep 0.01; done; exit 3"


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_jobs_outlive_the_agent(rig, node, number):
    ends_meanwhile, ends_later = node.launch(GATED), node.launch("echo; sleep 60")
    pid, _ = int(rig.text(ends_meanwhile)), rig.text(ends_later)
    incarnation = node.hello.incarnation
    assert node.kill(number) == (0 if number == signal.SIGTERM else -9)
    (rig.work / "go").touch()
    rig.until(lambda: not alive(pid))

    node.start()
    assert node.hello.incarnation == incarnation
    assert set(node.hello.parts) == {ends_meanwhile, ends_later}
    assert node.ended(ends_meanwhile).exit_code == 3
    node.send(link.Stop(ends_later))
    assert node.ended(ends_later).signal == signal.SIGTERM


def test_a_result_is_kept_until_it_is_acknowledged(rig, node):
    part = node.run("exit 4").part
    node.kill()
    assert node.start().ended(part).exit_code == 4

    node.send(link.Acknowledge((part,)))
    directories = spool.Spool(str(node.directory)).supervisors
    rig.until(lambda: not any(spool.read(each).results for each in directories()))
    node.kill()
    assert node.start().hello.parts == ()


def test_nothing_is_left_after_a_clean_stop(rig, node):
    node.run("true")
    node.kill(signal.SIGTERM)
    rig.until(lambda: not rig.processes())


def test_the_time_limit_holds_for_a_job_and_its_step_without_the_agent(rig, node):
    job = node.launch("sleep 60")
    step = node.launch("echo $$; sleep 60", part=(*job[:2], 1), output="step")
    pid = int(rig.text("step"))
    node.send(link.Retime(job, 1.5))
    node.run("true")  # the order has been passed on
    node.kill()
    rig.until(lambda: not alive(pid))

    node.start()
    assert (node.ended(job).how, node.ended(step).how) == ("timeout", "stopped")


def test_a_lapsed_lease_kills_only_what_may_be_rerun(rig, node):
    leased = node.launch("trap '' TERM; echo $$; sleep 60", grace=600)
    exempt = node.launch("echo $$; sleep 60", leased=False)
    doomed, spared = int(rig.text(leased)), int(rig.text(exempt))
    rig.lease = 1.0
    rig.until(lambda: [beat for beat in node.seen(link.Heartbeat) if beat.lease == 1.0])
    node.kill()
    rig.until(lambda: not alive(doomed))

    assert node.start().ended(leased).how == "lease"
    assert alive(spared)


def test_no_task_is_lost_or_run_twice_while_the_agent_is_killed(rig, node):
    held = (Slice("n1", 1, 1),)
    record = "echo $HEADWAY_JOB_ID >> ran"
    tasks = [rig.order(record, slices=held, slot=1 + number % 3) for number in range(300)]
    ends = {}

    def count():
        return len({*ends, *(ended.part for ended in node.seen(link.Ended))})

    for goal in (10, 50, 100, 150, 200, 300):
        known = {*node.hello.parts, *ends}
        node.send(*(task for task in tasks if task.part not in known))
        rig.until(lambda goal=goal: count() >= goal)
        ends |= {ended.part: ended for ended in node.seen(link.Ended)}
        node.send(link.Acknowledge(tuple(ends)))
        node.kill()
        node.start()

    ran = sorted(part[0] for part, ended in ends.items() if ended.how == "exit")
    assert sorted(map(int, rig.text("ran").split())) == ran
    # A task that was about to start when the agent died may be given back.
    assert {ended.how for ended in ends.values()} <= {"exit", "unused"}
    assert len(ran) >= 300 - 3 * 5


def test_a_frozen_supervisor_does_not_start_what_was_sent_again(rig, node):
    earlier = node.run("echo $PPID").part
    supervisor = int(rig.text(earlier))
    os.kill(supervisor, signal.SIGSTOP)
    task = rig.order("echo ran >> ran", slices=(Slice("n1", 1, 1),))
    node.send(task)
    node.run("true")  # so the task lies in the frozen supervisor's socket
    node.kill()
    assert task.part not in node.start().hello.parts
    node.send(task)
    assert node.ended(task.part).exit_code == 0

    os.kill(supervisor, signal.SIGCONT)
    node.send(link.Acknowledge((earlier,)))
    rig.until(lambda: not alive(supervisor))
    assert rig.text("ran") == "ran\n"


@pytest.mark.parametrize(
    "victims", ["supervisor", "fork-server supervisor", "agent fork-server supervisor"]
)
def test_a_killed_supervisors_processes_are_gone_before_the_loss_is_reported(rig, victims):
    rig.config = link.Configure(0.2, epilog=f"echo $HEADWAY_JOB_ID >> {rig.work}/epilog")
    node = rig.node().start()
    # With the fork server gone, an orphan is known only by its environment.
    hide = "" if "fork-server" in victims else "env -i"
    script = f"touch $TMPDIR/x; (setsid {hide} sleep 60 & echo $! $$ $PPID); exec env -i sleep 60"
    part, waiting = node.launch(script, slot=1), node.launch("true", slot=1)
    orphan, main, supervisor = map(int, rig.text(part).split())
    rig.until(lambda: [beat for beat in node.seen(link.Heartbeat) if beat.usage])
    if "agent" in victims:
        node.kill()
    if "fork-server" in victims:
        psutil.Process(supervisor).parent().kill()
    os.kill(supervisor, signal.SIGKILL)
    if "agent" in victims:
        assert waiting not in node.start().hello.parts

    assert node.ended(part).how == "lost"
    assert (alive(orphan), alive(main), os.listdir(rig.tmp)) == (False, False, [])
    assert rig.text("epilog") == f"{part[0]}\n"
    assert "agent" in victims or node.ended(waiting).how == "unused"
    assert node.run("true").exit_code == 0


def test_a_job_ends_if_its_spool_is_removed_with_the_agent_away(rig, node):
    pid = int(rig.text(node.launch(GATED)))
    incarnation = node.hello.incarnation
    node.kill()
    shutil.rmtree(node.directory / "spool")
    rig.until(lambda: not alive(pid))
    assert node.start().hello.incarnation != incarnation


def test_an_unwritable_spool_is_the_nodes_fault(rig, node):
    node.run("true")
    (node.directory / "spool").rename(node.directory / "aside")
    (node.directory / "spool").touch()
    parts = [node.launch("true", slices=(Slice("n1", 2, 2),)) for _ in range(3)]
    assert {node.ended(part).how for part in parts} == {"node-fault"}
    node.send(link.CheckHealth())
    assert "Cannot write the spool" in rig.until(lambda: node.seen(link.Health))[0].fault

    (node.directory / "spool").unlink()
    node.send(link.CheckHealth())
    rig.until(lambda: link.Health() in node.reports)
    assert node.run("true").exit_code == 0


def test_the_agent_finds_a_restarted_controller(rig, node):
    part = node.launch(GATED)
    rig.text(part)
    session = node.session
    rig.hang_up()
    (rig.work / "go").touch()
    rig.listen()
    assert node.await_hello().parts == (part,)
    assert node.session != session
    assert node.ended(part).exit_code == 3


def test_the_watchdog_restarts_a_killed_agent_and_ends_with_a_stopped_one(rig):
    node = rig.node().start("headway.agent.watchdog")
    first = pidlock.holder(str(node.directory))
    os.kill(first, signal.SIGKILL)
    node.call_route = None
    node.await_hello()
    second = pidlock.holder(str(node.directory))
    assert second != first

    watchdog = node.process
    assert node.start("headway.agent.watchdog", wait=False).process.wait(30) == 3
    os.kill(second, signal.SIGTERM)
    assert watchdog.wait(30) == 0
