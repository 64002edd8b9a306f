"""Parsl: a block of two nodes runs apps, and its job is seen to run and then to be cancelled."""

import signal
import time

import parsl
from parsl.config import Config
from parsl.executors import HighThroughputExecutor
from parsl.jobs.states import JobState
from parsl.launchers import SrunLauncher
from parsl.providers import SlurmProvider


@parsl.python_app
def square(number):
    import os

    return number * number, os.environ["SLURM_JOB_ID"], os.environ["SLURM_NTASKS"]


def main():
    provider = SlurmProvider(
        partition="main",
        nodes_per_block=2,
        mem_per_node=2,
        walltime="00:05:00",
        launcher=SrunLauncher(),
        max_blocks=1,
        cmd_timeout=60,
    )
    executor = HighThroughputExecutor(
        address="127.0.0.1", provider=provider, max_workers_per_node=1, encrypted=False
    )
    with parsl.load(Config(executors=[executor], strategy_period=1)):
        results = [future.result() for future in [square(number) for number in range(4)]]
        (job,) = provider.resources
        assert results == [(number * number, job, "2") for number in range(4)], results
        assert provider.status([job])[0].state == JobState.RUNNING

    other = provider.submit("sleep 200", 1)
    assert provider.cancel([other]) == [True]
    failing = provider.submit("exit 3", 1)
    while not (status := provider.status([failing])[0]).terminal:
        time.sleep(0.5)
    assert status.state == JobState.FAILED, status


if __name__ == "__main__":
    signal.alarm(240)
    main()
    print("ok")
