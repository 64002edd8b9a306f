"""Toil: a job with two children, whose results a fourth adds; and a job that fails."""

import os

from toil.common import Toil
from toil.exceptions import FailedJobsException
from toil.job import Job

SIZE = {"cores": 1, "memory": "500M", "disk": "10M"}


def square(number):
    return number**2, os.environ["SLURM_JOB_ID"]


def add(results):
    return sum(value for value, _ in results), len({job for _, job in results})


def split(job):
    results = [job.addChildFn(square, number, **SIZE).rv() for number in (3, 4)]
    return job.addFollowOnFn(add, results, **SIZE).rv()


def crash():
    os._exit(3)


def run(store, root):
    options = Job.Runner.getDefaultOptions(os.path.abspath(store))
    options.batchSystem, options.workDir = "slurm", os.getcwd()
    options.retryCount, options.statePollingWait, options.logLevel = 0, 1, "WARNING"
    with Toil(options) as toil:
        return toil.start(root)


if __name__ == "__main__":
    assert run("adding", Job.wrapJobFn(split, **SIZE)) == (25, 2)
    try:
        run("crashing", Job.wrapFn(crash, **SIZE))
    except FailedJobsException:
        print("ok")
