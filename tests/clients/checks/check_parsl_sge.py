"""Parsl's GridEngineProvider: compute in a worker job; then follow and cancel jobs by their ids."""

import os
import signal
import sys
import time

import parsl
from parsl.executors import HighThroughputExecutor
from parsl.jobs.states import JobState
from parsl.providers import GridEngineProvider


@parsl.python_app
def square(number):
    import os

    return number * number, os.environ["JOB_ID"]


def provider(**settings):
    path = f"export PATH={os.path.dirname(sys.executable)}:$PATH"
    return GridEngineProvider(queue="main", walltime="00:05:00", worker_init=path, **settings)


def compute():
    executor = HighThroughputExecutor(
        address="127.0.0.1", max_workers_per_node=1, provider=provider(init_blocks=1, max_blocks=1)
    )
    with parsl.load(parsl.Config(executors=[executor], strategy="none")):
        squares, jobs = zip(*[each.result() for each in map(square, range(5))], strict=True)
        assert squares == (0, 1, 4, 9, 16)
        assert set(jobs) == set(executor.blocks_to_job_id.values())


def follow():
    grid = provider()
    grid.script_dir = os.getcwd()

    def reaches(job, state):
        while grid.status([job])[0].state != state:
            time.sleep(0.2)

    short, long = grid.submit("true", 1), grid.submit("sleep 200", 1)
    reaches(short, JobState.COMPLETED)
    reaches(long, JobState.RUNNING)
    assert grid.cancel([long]) == [True]
    reaches(long, JobState.COMPLETED)  # which is its word for any job that has left the queue


if __name__ == "__main__":
    signal.alarm(200)
    compute()
    follow()
    print("ok")
