"""FIFO under each kind of backfilling, job for job against the plain reference simulator."""

import json
import random

import pytest

from tests.harness import SHARED, needs_shared
from tests.scheduling.oracle import reference
from tests.scheduling.rig import ONE_QUEUE, ORACLE, Rig, policy, replay

BACKFILL = {"fcfs": "none", "easy": "easy", "conservative": "conservative"}


def workload(seed, size):
    chance, now, jobs = random.Random(seed), 0, []
    for number in range(60):
        now += chance.choice([0, 0, 1, 2, 5, 20])
        estimate = chance.choice([5, 10, 10, 30, chance.randint(1, 100)])
        runtime = chance.choice([estimate, chance.randint(1, estimate)])
        width = chance.choice([1, 2, chance.randint(1, size)])
        jobs.append(reference.Job(number, chance.randint(1, 3), now, width, estimate, runtime))
    return jobs


@pytest.mark.parametrize("name", BACKFILL)
@pytest.mark.parametrize("field", ["procs", "cpus"])
def test_one_node_agrees_job_for_job(name, field):
    for seed in range(25):
        trace = workload(seed, 8)
        starts = replay(trace, Rig(policy("fifo", BACKFILL[name], ONE_QUEUE), [8], seed < 3), field)
        reference.simulate(trace, 8, reference.POLICIES[name])
        assert starts == [job.start for job in trace], seed


@pytest.mark.parametrize("name", ["fcfs", "easy"])
@pytest.mark.parametrize("field", ["procs", "nodes"])
def test_a_node_for_each_processor_agrees_job_for_job(name, field):
    for seed in range(15):
        trace = workload(seed, 8)
        starts = replay(
            trace, Rig(policy("fifo", BACKFILL[name], ONE_QUEUE), [1] * 8, seed < 3), field
        )
        reference.simulate(trace, 8, reference.POLICIES[name])
        assert starts == [job.start for job in trace], seed


@needs_shared
@pytest.mark.parametrize("name", BACKFILL)
def test_a_real_trace_gives_the_expected_starts(name):
    file = "NASA-iPSC-1993-3.1-cln.swf.gz"
    trace, size = reference.load(str(SHARED / "data/swf" / file))
    expected = json.loads((ORACLE / "expected.json").read_text())["traces"][file]
    starts = replay(trace, Rig(policy("fifo", BACKFILL[name], ONE_QUEUE), [size], checked=False))
    assert sum(starts) == expected["policies"][name]["sum_of_starts"]
