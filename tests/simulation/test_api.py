"""The simulator from Python: one's own jobs, order and configuration."""

import math
import os

import pytest

import headway
from headway import TraceJob
from headway.model import config
from headway.simulation import scenario


def starts(replay):
    return [each.started_at for each in replay.jobs]


@pytest.mark.parametrize(
    ("policy", "size", "jobs", "expected"),
    [
        ("fcfs", 4, [(2, 60), (4, 30), (2, 30), (2, 50)], [0, 60, 90, 90]),
        ("easy", 4, [(2, 60), (4, 30), (2, 30), (2, 50)], [0, 60, 0, 90]),
        ("unprotected", 4, [(2, 60), (4, 30), (2, 30), (2, 50)], [0, 80, 0, 30]),
        ("easy", 6, [(1, 6000), (2, 70), (4, 20), (5, 20), (1, 6000)], [0, 0, 70, 6000, 0]),
        ("conservative", 6, [(1, 6000), (2, 70), (4, 20), (5, 20), (1, 6000)], [0, 0, 70, 90, 110]),
        ("predictive", 4, [(4, 9000), (1, 10)], [10, 0]),
    ],
)
def test_policies(policy, size, jobs, expected):
    own = [TraceJob(0, seconds, cpus, seconds) for cpus, seconds in jobs]
    assert starts(headway.simulate(jobs=own, policy=policy, processors=size)) == expected


def test_the_summary_of_a_small_replay():
    jobs = [TraceJob(100, 500, 2, time_limit=60), TraceJob(110, 5, 1)]
    replay = headway.simulate(jobs=jobs, policy="fcfs", processors=2)
    assert [(each.state, each.ended_at) for each in replay.jobs] == [
        ("timeout", 160),
        ("completed", 165),
    ]
    assert replay.summary == {
        **{"policy": "fcfs", "jobs": 2, "mean_wait": 25, "p99_wait": 50, "max_wait": 50},
        **{"mean_bounded_slowdown": (1 + 5.5) / 2, "sum_of_starts": 260, "makespan": 65},
        **{"utilization": 125 / 130, "preemptions": 0, "nodes": 1, "processors": 2, "skipped": {}},
    }


def test_own_jobs_compete_with_a_background_load():
    background = headway.generate_trace(200, processors=16, seed=1)
    alone = headway.simulate(background, policy="fcfs")
    busy = max(alone.jobs, key=lambda each: each.wait)
    mine = TraceJob(busy.job.submitted_at, 600, cpus=16, user="me")

    together = headway.simulate(background, [mine], policy="fcfs")

    (replayed,) = (each for each in together.jobs if each.job is mine)
    assert replayed.started_at >= busy.ended_at
    assert together.summary["mean_wait"] > alone.summary["mean_wait"]
    assert len(background.jobs) == 200


def test_an_own_order_ranks_the_jobs_and_cannot_see_runtimes():
    seen = []

    def last_first(job, now):
        seen.append(job)
        return -job.submitted_at

    jobs = [TraceJob(at, 100, id=f"j{at}") for at in range(4)]
    assert starts(headway.simulate(jobs=jobs, processors=1, order=last_first)) == [0, 300, 200, 100]
    assert {job.id for job in seen} == {"j0", "j1", "j2", "j3"}
    assert not hasattr(seen[0], "runtime")


def test_an_order_by_submission_is_easy():
    trace = headway.generate_trace(300, processors=32)
    own = headway.simulate(trace, order=lambda job, now: job.submitted_at)
    assert starts(own) == starts(headway.simulate(trace, policy="easy"))


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ({"jobs": [TraceJob(0, 1, cpus=9)]}, "needs 9 processes"),
        ({"jobs": [TraceJob(0, 1), TraceJob(0, math.nan)]}, "Job 2 has a number out of range"),
        ({"jobs": [TraceJob(0, 1, time_limit="2h")]}, "time_limit"),
        ({"jobs": [TraceJob(0, 1, time_limit=-1)]}, "time limit"),
        ({"jobs": [(0, 1)]}, "Job 1 is no sound TraceJob"),
        ({"jobs": []}, "No job could run"),
        ({"trace": "kth.swf"}, "read_trace"),
        ({"policy": "eazy"}, "Did you mean .*easy"),
        ({"processors": None}, "how large its machine is"),
        ({"order": lambda job, now: math.nan}, "as NaN"),
    ],
)
def test_mistakes_are_named(how, message):
    with pytest.raises(headway.HeadwayError, match=message):
        headway.simulate(**{"jobs": [TraceJob(0, 1)], "processors": 8, **how})


def test_the_generator_follows_its_seed_and_loads_the_machine():
    trace = headway.generate_trace(2000, processors=100, seed=7)
    assert trace.jobs == headway.generate_trace(2000, processors=100, seed=7).jobs
    assert trace.jobs != headway.generate_trace(2000, processors=100, seed=8).jobs
    assert all(job.cpus <= 100 and job.runtime <= job.time_limit for job in trace.jobs)
    work = sum(job.cpus * job.runtime for job in trace.jobs)
    assert work / (100 * trace.jobs[-1].submitted_at) == pytest.approx(0.75, abs=0.02)


def test_without_options_it_is_a_live_clusters_default():
    trace = headway.generate_trace(400)
    plain, empty = headway.simulate(trace), headway.simulate(trace, config=os.devnull)
    assert plain.jobs == empty.jobs != headway.simulate(trace, policy="predictive").jobs
    assert {each.queue for each in plain.jobs} == {each.user for each in trace.jobs}


def test_a_configuration_keeps_the_depth_that_it_has_live():
    written = config.parse('scheduler.backfill = "conservative"')
    assert scenario.configured(written, None) == written


def test_expected_starts_are_compared_with_those_from_limits():
    """Each job takes a tenth of its limit, which is soon learnt."""
    jobs = [headway.TraceJob(90 * number, 100, 1, 1000, "ann") for number in range(40)]
    summary = headway.simulate(jobs=jobs, processors=1, estimates=True).summary
    assert summary["estimated_jobs"] == 39
    assert summary["median_estimate_error"] < 1 and summary["median_limit_estimate_error"] > 900
    assert summary.items() >= headway.simulate(jobs=jobs, processors=1).summary.items()
