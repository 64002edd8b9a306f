"""Queues with more different requests than a pass looks at."""

import copy
import random

import pytest

from headway.model.jobs import Job, Shape, State
from headway.model.nodes import Hardware
from headway.scheduling.backfill.scan import BackfillScan
from headway.scheduling.queues import overflow, packed
from tests.scheduling.rig import GIB, Rig, policy, start_of
from tests.scheduling.workloads import play


@pytest.fixture
def shallow(monkeypatch):
    monkeypatch.setattr(overflow, "MOST_CLASSES", 4)


def differing(rig, count, seed=0, **request):
    chance = random.Random(seed)
    return [
        rig.submit(
            time=(limit := chance.randrange(60, 900)),
            runs=limit,
            use={"memory": chance.randrange(GIB, 2 * GIB)},
            **request,
        )
        for _ in range(count)
    ]


@pytest.mark.parametrize("seed", range(12))
def test_every_job_runs_and_nothing_is_overbooked(seed, monkeypatch):
    monkeypatch.setattr(overflow, "MOST_CLASSES", 1)
    monkeypatch.setattr(overflow, "_LEAST_DEPTH", 1)
    monkeypatch.setattr(packed, "_BLOCK", 2)
    rig, jobs = play(seed, asking=True)
    assert not [job for job in jobs if rig.tasks_left.get(job.id, job.state != "completed")]


@pytest.mark.parametrize("order", ["fifo", "predictive"])
def test_the_order_is_that_of_a_queue_without_bounds(order, monkeypatch):
    def starts():
        rig = Rig(policy(order, "none", patience="1000s"), nodes=(1,))
        monkeypatch.setattr(rig.scheduler._predictor, "learn", lambda *_: None)
        differing(rig, 40, user="ann")
        differing(rig, 40, seed=1, user="bob")
        rig.schedule()
        classes = len(rig.scheduler._state.pending.classes)
        rig.advance()
        return classes, [job.id for job in rig.started]

    many, expected = starts()
    monkeypatch.setattr(overflow, "MOST_CLASSES", 4)
    few, found = starts()
    assert few <= 8 < many and len(found) == 80
    assert found == expected


def test_a_small_job_does_not_wait_behind_those_for_a_node_that_is_down(shallow):
    rig = Rig(policy(), nodes=(Hardware(4, 64 * GIB), Hardware(4, GIB // 2)))
    rig.change_node("n1", reachable=False)
    large = differing(rig, 30)
    small = rig.run(time=60, use={"memory": GIB // 4})
    assert start_of(small) == 0
    assert rig.scheduler.reason(large[-1]) == "nodes-down"
    down, behind = rig.forecast(large[-1]).causes
    assert down.code == "nodes-down" and "only the first 4 of ann's" in behind.message


def test_jobs_without_a_class_can_be_withdrawn_and_outlast_a_new_configuration(shallow):
    rig = Rig(policy(), nodes=(1,))
    jobs = differing(rig, 30)
    rig.schedule()
    for job in jobs[10:20]:
        rig.scheduler.withdraw(job, rig.now)
    assert rig.scheduler.queues(rig.now)[-1]["pending"] == 19
    rig.configure(policy(host_selection="first-fit"))
    rig.advance()
    assert rig.started == jobs[:10] + jobs[20:]


def test_a_pass_tries_few_of_many_requests_that_differ_in_memory(monkeypatch):
    rig = Rig(nodes=(Hardware(64, 2 * GIB),), checked=False)
    differing(rig, 2000)
    rig.schedule()
    tried, real = [], BackfillScan._try
    monkeypatch.setattr(BackfillScan, "_try", lambda *args: tried.append(1) or real(*args))
    last = rig.run(time=30, use={"memory": 1 << 20})
    assert start_of(last) == 0 and len(tried) < 20


@pytest.mark.parametrize("seed", range(5))
def test_packed_jobs_behave_as_sorted_lists(seed, monkeypatch):
    monkeypatch.setattr(packed, "_BLOCK", 2)
    chance, by_age, by_rank = random.Random(seed), packed.DuesByAge(), packed.JobsByRank()
    jobs = [Job(number, "ann", Shape(), chance.randrange(9)) for number in range(60)]
    dues, ranked = {}, []
    for _ in range(600):
        job, number = chance.choice(jobs), float(chance.randrange(5))
        assert by_age.get(job) == dues.get(job)
        if job in dues:
            assert by_age.pop(job) == dues.pop(job)
            assert by_rank.first() == ranked.pop(0)
            by_rank.drop_first()
        else:
            dues[job] = number
            by_age.add(number, job)
            by_rank.add(number, job)
            ranked = sorted([*ranked, (number, job)], key=lambda each: (each[0], each[1].id))
        oldest_first = sorted(dues, key=lambda job: (job.submitted_at, job.id))
        assert list(by_age) == [(dues[job], job) for job in oldest_first]
        assert list(by_rank) == ranked


def test_the_more_families_overflow_the_fewer_classes_each_keeps(monkeypatch):
    monkeypatch.setattr(overflow, "MOST_CLASSES", 64)
    rig = Rig(policy(), nodes=(1,), checked=False)
    for user in range(20):
        differing(rig, 70, seed=user, user=f"user{user}")
        rig.schedule()
    assert len(rig.scheduler._state.pending.classes) <= 2 * 64


def test_a_job_that_comes_back_as_another_record_starts_as_that(shallow):
    """As when it is cancelled and then requeued, which loads it from the store."""
    rig = Rig(policy(), nodes=(1,))
    jobs = differing(rig, 30)
    rig.schedule()
    rig.scheduler.withdraw(cancelled := jobs[20], rig.now)
    jobs[20], cancelled.state = copy.copy(cancelled), State.CANCELLED
    rig.scheduler.enqueue(jobs[20], rig.now)
    rig.advance()
    assert rig.started == jobs
