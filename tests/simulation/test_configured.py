"""Replays on a configured cluster: its nodes, partitions, queues and preemption."""

from collections import Counter

import pytest

import headway
from headway import TraceJob
from tests.simulation.samples import SWF

NODES = """
[nodes."cpu[1-2]"]
simulated = { cpus = 4, memory = "8G" }
[nodes.gpu1]
simulated = { cpus = 4, memory = "8G", gpus = 2 }
[partitions.main]
nodes = "cpu[1-2]"
max_time = "1h"
[partitions.gpu]
nodes = "gpu1"
"""


@pytest.fixture
def replay(write):
    def replay(config, jobs, trace=None, **how):
        return headway.simulate(trace, jobs, config=write(config, "headway.toml"), **how)

    return replay


def cpus_at(moment, replay):
    held = Counter()
    for each in replay.jobs:
        held[each.queue] += each.job.cpus * (each.started_at <= moment < each.ended_at)
    return held


def test_partitions_memory_and_gpus_decide_where_and_when(replay):
    jobs = [
        *(TraceJob(0, 100, memory=6 << 30) for _ in range(3)),
        *(TraceJob(0, 100, gpus=2, partition="gpu") for _ in range(2)),
        TraceJob(500, 100, cpus=6, partition="one of another site"),
    ]
    assert [(each.nodes, each.started_at) for each in replay(NODES, jobs).jobs] == [
        (("cpu1",), 0),
        (("cpu2",), 0),
        (("cpu1",), 100),
        (("gpu1",), 0),
        (("gpu1",), 100),
        (("cpu1", "cpu2"), 500),
    ]


def test_jobs_that_the_cluster_would_refuse_are_counted(replay, read):
    trace = read(SWF + "4 0 0 9 1 -1 -1 1 7200 -1\n5 0 0 9 9 -1 -1 9 9 -1\n")
    summary = replay(NODES, [], trace).summary
    assert (summary["jobs"], summary["skipped"]) == (3, {"never-fits": 1, "over-time-limit": 1})


def test_a_job_that_a_limit_holds_for_ever_is_counted(replay):
    jobs = [TraceJob(0, 10, user="ann"), TraceJob(0, 10, user="bob")]
    summary = replay("users.bob.max_running = 0", jobs, processors=2).summary
    assert (summary["jobs"], sum(summary["skipped"].values())) == (1, 1)


@pytest.mark.parametrize("policy", ["fcfs", "easy", "conservative", "predictive"])
def test_weights_of_3_and_1_settle_at_6_and_2_cpus(replay, policy):
    jobs = [TraceJob(0, 90 + n % 20, 1, 200, queue=queue) for queue in "ab" for n in range(60)]
    done = replay("queues.a.weight = 3\nqueues.b.weight = 1", jobs, processors=8, policy=policy)
    assert [cpus_at(moment, done) for moment in (50, 250, 450)] == [{"a": 6, "b": 2}] * 3


def test_with_a_configuration_each_user_has_a_queue(replay):
    jobs = [*(TraceJob(0, 100, user="ann") for _ in range(50)), TraceJob(1, 100, user="bob")]
    assert replay("", jobs, processors=2, policy="easy").jobs[-1].started_at == 100
    assert headway.simulate(jobs=jobs, processors=2, policy="easy").jobs[-1].started_at == 2500


@pytest.mark.parametrize(
    ("enabled", "start", "preemptions"), [("true", 175, 4), ("false", 1000, 0)]
)
def test_a_queue_gets_its_minimum_after_its_timeout_and_the_grace(
    replay, enabled, start, preemptions
):
    config = f"""
        preemption = {{ enabled = {enabled}, grace = "15s" }}
        queues.urgent = {{ min = {{ cpus = 4 }}, min_share_timeout = "1m" }}
    """
    jobs = [*(TraceJob(0, 1000) for _ in range(8)), TraceJob(100, 50, 4, queue="urgent")]

    done = replay(config, jobs, processors=8)

    assert (done.jobs[-1].started_at, done.summary["preemptions"]) == (start, preemptions)
    assert {each.state for each in done.jobs} == {"completed"}
    assert [each.ended_at - each.started_at for each in done.jobs[:8]] == [1000] * 8
    work = 8 * 1000 + 4 * 50 + preemptions * start
    assert done.summary["utilization"] == pytest.approx(work / (8 * done.summary["makespan"]))


def test_a_bad_configuration_is_named_with_its_key(replay):
    with pytest.raises(headway.Invalid, match=r"headway\.toml: .*backfil.*backfill"):
        replay('scheduler.backfil = "easy"', [TraceJob(0, 1)], processors=1)


def test_preemption_by_suspending_loses_no_work(replay):
    config = """
        preemption = { enabled = true, mode = "suspend" }
        nodes.n1.simulated = { cpus = 4 }
        queues.batch = {}
        queues.urgent = { min = { cpus = 4 }, min_share_timeout = "10s" }
    """
    jobs = [
        TraceJob(0, 1000, cpus=4, time_limit=1000, queue="batch"),
        *(TraceJob(at, 50, cpus=4, queue="urgent") for at in (100, 500)),
    ]
    done = replay(config, jobs)
    assert [(each.started_at, each.ended_at, each.state) for each in done.jobs] == [
        (0, 1100, "completed"),
        (110, 160, "completed"),
        (510, 560, "completed"),
    ]
    assert (done.summary["preemptions"], done.summary["utilization"]) == (2, 1)
    assert [each.wait for each in done.jobs] == [100, 10, 10]
