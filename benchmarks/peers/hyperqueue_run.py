"""Time HyperQueue: `rate SLOTS TASKS` prints tasks a second, `latency REPEATS` median seconds.

Its wheel has no journal, so this server stores nothing. It listens on every address: run it with
loopback as the only network.
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

import hyperqueue
from hyperqueue.cluster import WorkerConfig


class Unfinished(Exception):
    pass


def stop_unless_done(jobs):
    if not all(job["completed"] for job in jobs.values()):
        raise Unfinished


def finish(client, job):
    submitted = client.submit(job)
    while True:  # its own wait polls only once a second
        try:
            assert not client.connection.wait_for_jobs([submitted.id], stop_unless_done)
            return
        except Unfinished:
            time.sleep(0.02)


def rate(client, folder, tasks):
    job = hyperqueue.Job(default_workdir=folder)
    for _ in range(tasks):
        job.program(["/bin/true"], stderr=None)  # one output file each, as ours have
    began = time.perf_counter()
    finish(client, job)
    return tasks / (time.perf_counter() - began)


def latency(client, folder):
    job = hyperqueue.Job(default_workdir=folder)
    job.program(["/bin/date", "+%s.%N"], stdout=f"{folder}/started", stderr=None)
    time.sleep(0.05)  # so that it meets an idle cluster
    began = time.time()
    finish(client, job)
    return float(Path(folder, "started").read_text()) - began


if __name__ == "__main__":
    work, *numbers = sys.argv[1], *map(int, sys.argv[2:])
    with tempfile.TemporaryDirectory() as folder:
        cluster = hyperqueue.LocalCluster(
            folder, WorkerConfig(cores=numbers[0] if work == "rate" else 2)
        )
        client = cluster.client()
        latency(client, folder)  # by its end, the worker is up
        if work == "rate":
            print(rate(client, folder, numbers[1]))
        else:
            print(statistics.median(latency(client, folder) for _ in range(numbers[0])))
        cluster.stop()
