"""Suspend and resume, on the controller's engine."""

import pytest

from headway.cluster.jobs import runs
from headway.model.jobs import Need, Program, Rules, Shape
from headway.protocol import link
from headway.protocol import requests as r
from tests.cluster.desk import opened

GB = 1 << 30
PREEMPTING = """
[preemption]
enabled = true
mode = "suspend"
[queues.batch]
[queues.urgent]
min = { cpus = 4 }
min_share_timeout = "1s"
"""


@pytest.fixture
def desk(tmp_path):
    with opened(tmp_path) as desk:
        desk.add_node("n1", 4, 8 * GB)
        yield desk


def shape(cpus, gb=0, time=None):
    return Shape(cpus=cpus, time=time, needs=(Need("memory", gb * GB),) if gb else ())


def test_cpus_are_lent_while_memory_stays_booked_and_the_time_limit_pauses(desk):
    long = desk.submit(shape=shape(4, 6, time=100))
    small, large = desk.submit(shape=shape(2, 2)), desk.submit(shape=shape(2, 4))
    assert desk.act(r.Suspend, long) == []
    since = desk.now
    assert desk.states(long, small, large) == ["suspended", "running", "pending"]
    assert runs.time_limit(desk.cluster, desk.job(long)) is None
    assert desk.ask(r.Why(str(large)))["causes"]
    assert desk.act(r.SendSignal, long, signal=18) == ["suspended"]

    desk.restart()
    assert desk.act(r.Resume, long) == []
    late = desk.submit(shape=shape(1))
    desk.restart()
    assert desk.states(long, small, late) == ["suspended", "running", "pending"]
    assert "CPUs on n1" in desk.ask(r.Why(str(long)))["causes"][0]["message"]

    desk.end(small)
    assert desk.states(long, late) == ["running", "pending"]
    assert runs.time_limit(desk.cluster, desk.job(long)) == 100 + desk.now - since
    signals = [(each.signal, each.lends) for each in desk.job(long).attempts[-1].signals_due]
    assert signals == [(19, True), (18, False)]


def test_two_jobs_that_want_the_same_cpus_back_take_turns(desk):
    first, second, third = (desk.submit(shape=shape(4)) for _ in range(3))
    desk.act(r.Suspend, first)
    desk.act(r.Suspend, second)
    assert desk.act(r.Resume, first, second, third) == ["not-suspended"]
    desk.end(third)
    assert desk.states(first, second) == ["running", "suspended"]
    desk.end(first)
    assert desk.states(second) == ["running"]


@pytest.mark.parametrize(("action", "state"), [(r.Cancel, "cancelled"), (r.Requeue, "running")])
def test_a_suspended_job_can_be_ended(desk, action, state):
    job = desk.submit(shape=shape(4))
    desk.act(r.Suspend, job)
    desk.turn(3600)
    desk.act(action, job)
    desk.end(job, 143, "stopped")
    assert desk.states(job) == [state]
    assert desk.job(job).attempts[0].paused == 3601
    seconds = len(desk.job(job).attempts)  # each has run for one
    assert desk.ask(r.Usage(0))["usage"][0]["cpu_hours"] == pytest.approx(4 * seconds / 3600)


def test_an_array_stands_for_its_running_tasks_and_a_waiting_job_is_refused(desk):
    array, held = desk.submit(array="1-2"), desk.submit(held=True)
    assert desk.act(r.Suspend, array, held) == ["not-running"]
    assert desk.states(array, f"{array}_1", f"{array}_2") == ["running", *["suspended"] * 2]
    desk.act(r.Resume, f"{array}_2")
    assert desk.states(f"{array}_1", f"{array}_2") == ["suspended", "running"]


@pytest.mark.parametrize(("runtime", "errors"), [("docker", ["cannot-suspend"]), ("podman", [])])
def test_a_container_that_would_run_on_is_not_suspended(desk, runtime, errors):
    desk.ask(r.ApplyConfig(f'containers.runtime = "{runtime}"'))
    job = desk.submit(program=Program(image="busybox"))
    assert desk.act(r.Suspend, job) == errors
    assert desk.states(job) == ["running" if errors else "suspended"]


def test_a_steps_stopped_client_is_not_taken_for_vanished(desk):
    job = desk.submit(shape=shape(1))
    desk.ask(r.StartStep(str(job), "step", ("true",), Shape(time=50), desk.job(job).program))
    desk.act(r.Suspend, job)
    desk.engine.turn(desk.now, 29.0)
    desk.say("n1", link.Heartbeat(0, None))
    desk.engine.turn(desk.now, 31.0)
    desk.act(r.Resume, job)
    step = desk.cluster.steps[job][1]
    assert (step.outcome, runs.step_time(desk.cluster, desk.job(job), step)) == (None, 52)


def test_preemption_suspends_a_job_until_the_claimant_has_ended(desk):
    desk.ask(r.ApplyConfig(PREEMPTING))
    victim = desk.submit(shape=shape(4, 6), queue="batch", rules=Rules(rerun=False))
    waiting = desk.submit(shape=shape(1), queue="batch")
    too_large = desk.submit(shape=shape(4, 4), queue="urgent")
    desk.turn(5)
    assert desk.states(victim, too_large) == ["running", "pending"]

    desk.act(r.Cancel, too_large)
    claimant = desk.submit(shape=shape(4, 2), queue="urgent")
    desk.turn(5)
    assert desk.states(victim, claimant, waiting) == ["suspended", "running", "pending"]
    assert f"made way for job {claimant}" in desk.ask(r.Show(str(victim)))["message"]

    desk.restart()
    desk.end(claimant)
    assert desk.states(victim, waiting) == ["running", "pending"]
    assert len(desk.job(victim).attempts) == 1
