"""Sending short tasks ahead to a busy slot must never bend the rules."""

import pytest

from headway.model.jobs import Attempt, Job
from headway.model.nodes import Hardware, Reservation
from tests.scheduling.rig import GIB, Rig, policy


def busy(backfill="easy", runs=0.01, order="predictive"):
    rig = Rig(policy(order, backfill), [2])
    array = rig.run(tasks=100, runs=runs, time=60)
    rig.advance(1.5 * runs)
    return rig, array, rig.started[-1]


@pytest.mark.parametrize("backfill", ["none", "easy", "conservative"])
@pytest.mark.parametrize("order", ["fifo", "predictive"])
def test_the_next_task_is_taken_from_the_queue_and_takes_over(backfill, order):
    rig, array, running = busy(backfill, order=order)
    scheduler = rig.scheduler
    assert scheduler.next_in_slot(running, rig.now)[0] is array
    assert scheduler.queues(rig.now)[0]["pending"] == 95 and not scheduler.slot_is_contested(
        running
    )
    task = Job(999, "ann", array.shape, 0, queue="ann", array_id=array.id)
    task.attempts = (Attempt(1, running.attempts[-1].slices, rig.now),)
    scheduler.hand_over(running, task, rig.now)
    scheduler.release(running, rig.now)
    assert scheduler.free("n1")["cpus"] == 0
    scheduler.check_invariants()
    scheduler.release(task, rig.now)
    assert scheduler.free("n1")["cpus"] == 1


def test_tasks_are_sent_ahead_to_a_borrowed_node_with_time_left():
    rig, array, running = busy()
    rig.change_node("n1", ends_at=130)
    assert rig.scheduler.next_in_slot(running, rig.now)[0] is array


def test_nothing_is_sent_until_the_class_is_known_to_be_short():
    rig = Rig("", [1])
    rig.run(tasks=9, runs=0.01)
    assert rig.scheduler.next_in_slot(rig.started[0], 0) is None
    rig, _, running = busy(runs=2)
    assert rig.scheduler.next_in_slot(running, rig.now) is None


@pytest.mark.parametrize(
    "disturb",
    [
        pytest.param(lambda rig: rig.submit(user="bob"), id="another queue"),
        pytest.param(lambda rig: rig.submit(priority=1, cpus=2), id="a higher priority"),
        pytest.param(lambda rig: rig.change_node("n1", service="drained"), id="a drained node"),
        pytest.param(lambda rig: rig.change_node("n1", ends_at=110), id="a node about to go"),
        pytest.param(lambda rig: rig.configure("users.ann.max_running = 1"), id="a lower limit"),
        pytest.param(
            lambda rig: rig.scheduler.set_reservation(Reservation(1, "x", ("n1",), 99), 0),
            id="a reservation",
        ),
    ],
)
def test_a_slot_is_contested_by(disturb):
    rig, _, running = busy()
    disturb(rig)
    assert rig.scheduler.slot_is_contested(running)
    assert rig.scheduler.next_in_slot(running, rig.now) is None


def test_a_job_that_comes_later_anyway_contests_nothing():
    rig, array, running = busy()
    rig.run(cpus=2, time=3600)
    assert rig.scheduler.next_in_slot(running, rig.now)[0] is array


def test_tasks_do_not_wait_behind_one_slot_while_another_idles():
    rig, array, running = busy()
    rig.scheduler.withdraw(array, rig.now)
    rig.schedule()
    assert not rig.scheduler.slot_is_contested(running)
    rig.end(rig.started[-2])
    rig.schedule()
    assert rig.scheduler.slot_is_contested(running)


def test_a_slot_grows_to_the_memory_of_the_jobs_that_follow_and_no_further():
    rig = Rig(policy(), [1])
    jobs = [rig.submit(runs=0.01, time=60 + n, use={"memory": n * GIB}) for n in (1, 2, 9, 4, 64)]
    rig.schedule()
    rig.advance(0.015)
    scheduler, running = rig.scheduler, jobs[1]
    for job in jobs[2:4]:
        found, (held,) = scheduler.next_in_slot(running, rig.now)
        assert found is job and held.memory == job.shape.needs[0].amount
        assert scheduler.free("n1")["memory"] == 55 * GIB
        job.attempts = (Attempt(1, (held,), rig.now),)
    scheduler.hand_over(running, jobs[2], rig.now)
    scheduler.hand_over(jobs[2], jobs[3], rig.now)
    rig.change_node("n1", hardware=Hardware(1, 32 * GIB))
    assert scheduler.next_in_slot(jobs[3], rig.now) is None
    scheduler.release(jobs[3], rig.now)
    assert scheduler.free("n1")["memory"] == 32 * GIB
    scheduler.check_invariants()
