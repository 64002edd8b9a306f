"""Time HyperQueue, and print the figures as JSON.

Usage: python hyperqueue_run.py array|differing|graph SLOTS TASKS | latency REPEATS | queue JOBS
| soak WAVES TASKS

Its wheel has no journal, so this server stores nothing, and its worker offers no memory, so none is
asked for. It listens on every address: run it with loopback as the only network.
"""

import json
import os
import resource
import statistics
import sys
import tempfile
import time
from datetime import timedelta
from pathlib import Path

import hyperqueue
import workloads
from hyperqueue.cluster import WorkerConfig
from hyperqueue.ffi.protocol import ResourceRequest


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


def job_of(folder, requests):
    job, tasks = hyperqueue.Job(default_workdir=folder), []
    for each in requests:
        needs = None
        if each.minutes:
            needs = ResourceRequest(cpus=each.cpus, min_time=timedelta(minutes=each.minutes))
        after = [tasks[place] for place in each.after]
        # One output file each, as ours have.
        tasks.append(job.program(["/bin/true"], stderr=None, resources=needs, deps=after))
    return job


def rate(client, folder, requests):
    job = job_of(folder, requests)
    began = time.perf_counter()
    finish(client, job)
    return len(requests) / (time.perf_counter() - began)


def latency(client, folder):
    job = hyperqueue.Job(default_workdir=folder)
    job.program(["/bin/date", "+%s.%N"], stdout=f"{folder}/started", stderr=None)
    time.sleep(0.05)  # so that it meets an idle cluster
    began = time.time()
    finish(client, job)
    return float(Path(folder, "started").read_text()) - began


def queue(client, folder, count):
    """They wait because there is no worker. The server is a part of this process."""
    jobs = [job_of(folder, [each]) for each in workloads.waiting(count + 50)]
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    for job in jobs[:count]:
        client.submit(job)
    growth, times = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before, []
    for job in jobs[count:]:
        began = time.perf_counter()
        client.submit(job)
        times.append(time.perf_counter() - began)
    return {"bytes": 1024 * growth / count, "submit": statistics.median(times)}


def soak(cluster, folder, waves, size):
    """After each wave: the megabytes and descriptors of the server, worker and client together."""
    samples = []
    for _ in range(waves):
        job = hyperqueue.Job(default_workdir=folder)
        for _ in range(size):
            job.program(["/bin/echo", "done"], stdout=None, stderr=None)
        finish(cluster.client(), job)
        pages = int(Path("/proc/self/statm").read_text().split()[1])
        samples.append((pages * resource.getpagesize() / 2**20, len(os.listdir("/proc/self/fd"))))
    return samples


def measure(cluster, folder, work, *numbers):
    client = cluster.client()
    if work == "queue":
        return queue(client, folder, *numbers)
    cluster.start_worker(WorkerConfig(cores={"latency": 2, "soak": 4}.get(work) or numbers[0]))
    latency(client, folder)  # by its end, the worker is up
    if work == "latency":
        return statistics.median(latency(client, folder) for _ in range(*numbers))
    if work == "soak":
        return soak(cluster, folder, *numbers)
    if work == "array":
        return rate(client, folder, [workloads.Request()] * numbers[1])
    return rate(client, folder, getattr(workloads, work)(numbers[1]))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, hyperqueue.LocalCluster(folder) as cluster:
        print(json.dumps(measure(cluster, folder, sys.argv[1], *map(int, sys.argv[2:]))))
