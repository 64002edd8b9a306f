"""Who goes first, and that nobody waits for ever."""

import random

import pytest

from headway.model import config
from headway.model.errors import Invalid
from headway.scheduling.order.function import FunctionOrder
from headway.scheduling.order.predictive import Predictive
from headway.scheduling.scheduler import check
from tests.scheduling.rig import ONE_QUEUE, Rig, nodes_of, policy, start_of

HOUR = 3600


@pytest.mark.parametrize("order", ["fifo", "predictive"])
@pytest.mark.parametrize("backfill", ["none", "easy", "conservative"])
@pytest.mark.parametrize("limits", [(None,), (300,), (None, 300)], ids=str)
@pytest.mark.parametrize("users", [("ann",), ("bob", "cy")], ids=["own", "others"])
@pytest.mark.parametrize("wide", [{"procs": 8}, {"nodes": 2, "cpus": 3}], ids=["all", "most"])
def test_a_wide_job_starts_despite_an_endless_stream(order, backfill, limits, users, wide):
    chance, rig, job = (
        random.Random(1),
        Rig(policy(order, backfill, patience="1h"), [4, 4], False),
        None,
    )
    for minute in range(600):
        while len(rig.runtimes) - len(rig.started) < 10:
            rig.submit(
                chance.randint(50, 300), user=chance.choice(users), time=chance.choice(limits)
            )
        if minute == 10:
            job = rig.submit(100, time=limits[0], **wide)
        rig.schedule()
        rig.advance(rig.now + 60)
        if job and job.attempts:
            break
    assert start_of(job) - job.submitted_at < 1.5 * HOUR


@pytest.mark.parametrize("backfill", ["none", "easy", "conservative"])
@pytest.mark.parametrize("limit", [None, 300])
@pytest.mark.parametrize(
    "sharing",
    [
        *(f'sharing.order = "{order}"' for order in ("drf", "fair", "fifo", "usage")),
        'queues.default.order = "fair"' + ONE_QUEUE,
    ],
    ids=["drf", "fair", "fifo", "usage", "fair leaf"],
)
def test_a_busy_users_wide_job_starts_under_every_way_of_sharing(backfill, limit, sharing):
    text = policy("predictive", backfill, sharing, patience="6m", backfill_depth=5)
    rig = Rig(text, [4, 4], checked=False)
    rig.run(runs=200, tasks=10**6, time=limit)
    rig.advance(50)
    for user, runs in ("bob", 130), ("cy", 170):
        rig.run(runs=runs, tasks=10**6, time=limit, user=user)
    job = rig.run(runs=10, procs=8, time=limit)
    rig.advance(1.5 * HOUR)
    assert job.attempts and len(rig.started) > 100


@pytest.mark.parametrize("backfill", ["none", "easy", "conservative"])
@pytest.mark.parametrize("rival", [{"priority": 5}, {"queue": "rich"}], ids=str)
def test_an_overdue_job_goes_before_priorities_and_shares(backfill, rival):
    text = policy("predictive", backfill, "queues.rich.min.cpus = 99", patience="1h")
    rig = Rig(text, [4], checked=False)
    rig.run(runs=70, **rival)
    job = rig.run(runs=10, procs=4)  # as wide as the cluster, so it has half the patience
    rig.run(runs=70, tasks=10**8, **rival)
    rig.advance(2 * HOUR)
    assert 1800 <= round(start_of(job)) <= 1800 + 140


def test_an_old_array_does_not_become_overdue_while_it_gets_its_turns():
    rig = Rig(policy("predictive", patience="1m"), [2], checked=False)
    rig.run(runs=10, tasks=10**8)
    rig.advance(1000)
    job = rig.run(runs=10, user="bob")
    rig.advance(1011)
    assert start_of(job) == 1010


@pytest.mark.parametrize("backfill", ["none", "easy", "conservative"])
@pytest.mark.parametrize("newcomer", [{"user": "bob"}, {"priority": 1}], ids=str)
def test_an_overdue_backlog_does_not_shut_out_a_newcomer(backfill, newcomer):
    rig = Rig(policy("predictive", backfill, patience="1h"), [1])
    for _ in range(30):
        rig.run(runs=2 * HOUR, time=2 * HOUR)
    rig.advance(9 * HOUR)
    job = rig.run(runs=10, time=2 * HOUR, **newcomer)
    rig.advance()
    assert start_of(job) <= 12 * HOUR


@pytest.mark.parametrize("backfill", ["none", "easy", "conservative"])
def test_overdue_jobs_of_an_idle_queue_follow_each_other_closely(backfill):
    rig = Rig(policy("predictive", backfill, "queues.rich.min.cpus = 99", patience="1h"), [4])
    rig.run(runs=70, tasks=400, queue="rich")
    jobs = [rig.run(runs=10, procs=4) for _ in range(5)]
    rig.advance(2 * HOUR)
    assert start_of(jobs[-1]) <= HOUR + 6 * 80


def test_a_job_without_a_limit_passes_only_into_what_the_blocked_job_leaves():
    rig = Rig(policy(more=ONE_QUEUE), [8])
    first = rig.run(procs=3)
    wide = rig.run(procs=6)
    passers = [rig.run() for _ in range(3)]
    assert [bool(job.attempts) for job in passers] == [True, True, False]
    assert "could delay job 2" in rig.forecast(passers[2]).causes[0].message
    rig.end(first)
    rig.schedule()
    assert wide.attempts


def test_a_booking_keeps_the_hosts_that_have_been_draining():
    rig = Rig(policy(more=ONE_QUEUE, host_selection="first-fit"), [2, 2])
    running = [rig.run() for _ in range(4)]
    wide = rig.run(cpus=2)
    rig.run(tasks=100)
    rig.end(running[0])
    rig.schedule()
    rig.end(running[2])
    rig.schedule()
    assert nodes_of(rig.started[-1]) == ["n2"] and len(rig.started) == 5
    rig.end(running[1])
    rig.schedule()
    assert nodes_of(wide) == ["n1"]


@pytest.mark.parametrize("backfill", ["none", "easy", "conservative"])
def test_a_blocked_job_holds_up_only_the_nodes_that_it_could_use(backfill):
    rig = Rig(policy("fifo", backfill, ONE_QUEUE + 'partitions.b.nodes = "n2"'), [2, 2])
    rig.run(on=("n1",), cpus=2), rig.run(on=("n1",))
    other, wide, late = (rig.run(partition="b", cpus=cpus) for cpus in (1, 2, 1))
    assert other.attempts and not wide.attempts and not late.attempts


def test_jobs_that_wait_for_a_licence_do_not_take_a_wide_jobs_protection():
    rig = Rig(
        policy(more=ONE_QUEUE + "attributes.licence = {consumable = true, total = 1}"), [4, 1]
    )
    rig.run(time=1000, use={"licence": 1}, on=("n2",)), rig.run(time=100, cpus=3)
    waiting = [rig.run(time=10, cpus=cpus, use={"licence": 1}) for cpus in (1, 2)]
    wide, long = rig.run(time=100, cpus=4), rig.run(time=500)
    rig.advance()
    assert [start_of(job) for job in (wide, long, *waiting)] == [100, 200, 1000, 1010]


@pytest.mark.parametrize("backfill", ["none", "easy", "conservative"])
def test_a_job_whose_nodes_are_down_holds_up_nobody(backfill):
    rig = Rig(policy("fifo", backfill, ONE_QUEUE), [2, 2])
    rig.change_node("n2", reachable=False)
    wide, small = rig.run(procs=4), rig.run()
    assert small.attempts and rig.scheduler.reason(wide) == "nodes-down"


def test_predictive_learns_who_is_quick_and_remembers_after_a_restart():
    before = Rig(policy("predictive", more=ONE_QUEUE), [1])
    before.run(runs=5, user="quick", time=HOUR), before.run(runs=3000, user="slow", time=HOUR)
    before.advance()
    learned = before.scheduler.take_learned()
    assert not before.scheduler.take_learned()
    for entries, first in (({}, "slow"), (learned, "quick")):
        rig = Rig(policy("predictive", more=ONE_QUEUE), [1])
        rig.scheduler.restore_learned(entries)
        rig.submit(user="slow", time=HOUR), rig.run(user="quick", time=HOUR)
        assert [job.user for job in rig.started] == [first]


def test_predictive_keeps_priorities_and_the_order_of_equal_jobs():
    rig = Rig("", [1])
    jobs = [rig.submit(runs, time=100) for runs in (90, 1, 50, 2)]
    urgent = rig.run(runs=1, time=10 * HOUR, priority=1)
    rig.advance()
    assert rig.started == [urgent, *jobs]


def test_history_stays_bounded(monkeypatch):
    monkeypatch.setattr("headway.scheduling.order.predictor._MOST_ENTRIES", 20)
    rig, stored = Rig("", [1]), {}
    for limit in range(1, 100):
        rig.run(runs=1, time=limit)
        rig.advance()
        stored |= rig.scheduler.take_learned()
    assert 10 < sum(entry is not None for entry in stored.values()) <= 21


def test_an_order_can_be_plugged_in():
    rig = Rig(policy(more=ONE_QUEUE), [1], order=FunctionOrder(lambda job, now: -job.id))
    jobs = [rig.submit(1) for _ in range(4)]
    rig.schedule()
    rig.advance()
    assert rig.started == jobs[::-1]


def test_a_requeued_job_takes_its_old_place_in_a_long_lane():
    rig, jobs = Rig(policy(), [1], checked=False), []
    for second in range(2500):
        rig.now = second
        jobs.append(rig.submit(1))
    shuffled = random.Random(1).sample(jobs, 1500)
    for job in shuffled:
        rig.scheduler.withdraw(job, rig.now)
    for job in shuffled:
        rig.scheduler.enqueue(job, rig.now)
    rig.schedule()
    rig.advance()
    assert rig.started == jobs


def test_an_array_is_one_entry_whose_count_can_be_set():
    rig = Rig("", [4])
    array = rig.run(tasks=10**8)
    assert rig.scheduler.queues(0)[0]["pending"] == 10**8 - 4
    rig.scheduler.enqueue(array, 0, 1)
    for task in list(rig.started):
        rig.end(task)
    rig.schedule()
    assert len(rig.running) == 1


def test_a_pass_that_is_cut_short_asks_for_another():
    rig = Rig("", [10_001], checked=False)
    rig.run(tasks=10_001)
    assert (len(rig.running), rig.scheduler.wake_at) == (10_000, 0)
    rig.schedule()
    assert (len(rig.running), rig.scheduler.wake_at) == (10_001, None)


def test_a_conservative_booking_waits_for_a_job_that_overstays():
    rig = Rig(policy("fifo", "conservative"), [4])
    slow = rig.run(procs=3, time=10)
    wide, after = rig.run(procs=4, time=100), rig.run(procs=1, time=100)
    rig.ends.clear()
    rig.advance(500)
    assert not (wide.attempts or after.attempts)
    rig.end(slow)
    rig.schedule()
    rig.advance()
    assert (start_of(wide), start_of(after)) == (500, 600)


@pytest.mark.parametrize(("depth", "passes"), [(1, False), (2, True)])
def test_an_array_counts_as_one_job_of_easys_depth(depth, passes):
    rig = Rig(policy(backfill_depth=depth), [3])
    rig.run(cpus=2, time=100, tasks=10**8), rig.run(cpus=3, time=100, tasks=10**8)
    assert bool(rig.run(time=10).attempts) == passes


def test_conservative_books_no_more_than_its_depth():
    rig = Rig(policy("fifo", "conservative", backfill_depth=3), [1])
    rig.run(time=10, tasks=10**6)
    assert [booking.start for booking in rig.scheduler.bookings()] == [10, 20, 30]


def test_a_large_cluster_books_the_nodes_that_drain_first():
    rig = Rig(policy(more=ONE_QUEUE), [2] * 200, checked=False)
    for number in range(199):
        rig.run(cpus=2, time=1000 - number)
    wide = rig.run(nodes=3, cpus=2, time=10)
    assert [(each.job, each.start) for each in rig.scheduler.bookings()] == [(wide.id, 803)]
    assert not rig.run(time=804).attempts and rig.run(time=803).attempts


def test_the_policy_changes_while_jobs_run_and_wait():
    rig = Rig(policy("fifo", "none"), [4])
    rig.run(procs=3, time=100), rig.run(procs=4, time=10)
    short = rig.run(time=10)
    assert not short.attempts
    rig.configure(policy("fifo", "easy"))
    rig.schedule()
    assert short.attempts


def test_only_the_simulator_may_leave_the_head_unprotected():
    with pytest.raises(Invalid, match="wait for ever"):
        check(config.parse(policy(backfill="unprotected")))


@pytest.mark.parametrize(
    ("usual", "patience", "passes"), [(10, "12h", True), (500, "12h", False), (10, "1s", False)]
)
def test_a_job_that_is_well_known_to_be_short_passes_unless_the_blocked_one_is_overdue(
    usual, patience, passes
):
    rig = Rig(policy("predictive", more=ONE_QUEUE, patience=patience), [4])
    rig.run(runs=usual, time=HOUR, user="bob")
    rig.advance()
    rig.run(runs=600, cpus=3, time=600)
    wide = rig.run(runs=10, cpus=4, time=HOUR, priority=1)
    rig.advance(rig.now + 20)
    assert bool(rig.run(runs=usual, time=HOUR, user="bob").attempts) == passes
    rig.advance()
    assert start_of(wide) == usual + 600


def test_a_long_backlog_takes_the_place_of_the_patience():
    hours = [Predictive().patience(12, 0, backlog) for backlog in (0, 7.5, 100)]
    assert hours == pytest.approx([12, 15, 120.6], abs=0.01)
