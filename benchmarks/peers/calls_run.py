"""Seconds for so many calls of a trivial function on two workers that are up already.

Usage: python calls_run.py pool|dask|parsl|submitit CALLS
"""

import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor


def timed(run, count):
    run(4)
    began = time.perf_counter()
    results = run(count)
    seconds = time.perf_counter() - began
    assert results == list(range(count))
    return seconds


def pool(count, folder):
    with ProcessPoolExecutor(2) as executor:
        return timed(lambda n: list(executor.map(abs, range(n), chunksize=1)), count)


def dask(count, folder):
    from distributed import Client

    how = {"threads_per_worker": 1, "dashboard_address": None, "local_directory": folder}
    with Client(n_workers=2, host="127.0.0.1", **how) as client:
        return timed(lambda n: client.gather(client.map(abs, range(n), pure=False)), count)


def parsl(count, folder):
    import parsl

    htex = parsl.HighThroughputExecutor(address="127.0.0.1", max_workers_per_node=2)
    with parsl.load(parsl.Config([htex], run_dir=folder, initialize_logging=False)):
        app = parsl.python_app(lambda number: abs(number))
        return timed(lambda n: [each.result() for each in list(map(app, range(n)))], count)


def submitit(count, folder):
    """Each call is a process, and it would start them all at once."""
    import submitit

    executor, results = submitit.LocalExecutor(folder), []
    began = time.perf_counter()
    for first in range(0, count, 2):
        results += [job.result() for job in executor.map_array(abs, (first, first + 1))]
    assert results == list(range(count))
    return time.perf_counter() - began


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        print(globals()[sys.argv[1]](int(sys.argv[2]), folder))
