"""A million jobs: memory, the cost of requests, restarts, and clients that ask a great deal."""

import contextlib
import multiprocessing
import random
import socket
import statistics
import subprocess
import sys
import time

import psutil
import rig

import headway
from headway.protocol import frames

JOBS = int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000
FEW = 1000
USERS = [f"user{number}" for number in range(1000)]
POLLERS = 50
SIZE = ("--nodes", 4, "--cpus", 16, "--memory", "64G", "--gpus", 2)
SMALL = {"cpus": 1, "memory": "64M", "time": "10m"}


class Queue:
    """A full cluster, on which no two of the jobs that wait ask for the same."""

    def __init__(self, site):
        self.site, self.chance, self.count = site, random.Random(1), 0
        self.users = [site.as_user(rig.FIRST_UID + number) for number in range(len(USERS))]

    def spec(self):
        chance, self.count = self.chance, self.count + 1
        return headway.JobSpec(
            ["sleep", str(86_400 + self.count)],
            memory=(chance.randrange(200, 30_000) << 20) + self.count,
            time=chance.randrange(3600, 86_400),
            cpus=chance.choice([1, 1, 2, 3, 4, 6, 8, 16]),
            gpus=chance.choice([None] * 7 + [0.5, 1, 2]),
            chdir=self.site.work,
        )

    def add(self, each):
        for user in self.users:
            user.submit_many(self.spec() for _ in range(each))
            user.close()

    def pending(self):
        return self.site.wire.ask("status")["pending"]

    def running(self):
        occupancy = self.site.wire.ask("occupancy")
        return [job["id"] for node in occupancy["nodes"] for job in node["holders"]]

    def end(self, job):
        self.site.wire.ask("cancel", select={"ids": [str(job)]}, grace=0)
        self.site.api.wait([job])

    def request_times(self):
        """Seconds for one request of each kind, with the pass that follows it."""
        jobs, spec, user = [], self.spec(), self.chance.choice(self.users)
        victim, before = self.chance.choice(self.running()), self.pending()
        times = {
            "Submit": rig.seconds(lambda: jobs.extend(user.submit_many([spec]))),
            "Show": rig.seconds(jobs[0].info),
            "Cancel": rig.seconds(jobs[0].cancel),
            "A job's end": rig.seconds(lambda: self.end(victim)),
        }
        user.submit_many(self.spec() for _ in range(before - self.pending()))
        user.close()
        return times

    def restart_seconds(self):
        """From `up` until a job has been accepted, and the end of one that ran is on disk."""
        site = self.site
        job = self.running()[0] if self.count else None
        site.command("down")
        if job:
            self._kill(job)
        began = time.perf_counter()
        site.command("up")
        site.api.submit(["true"], hold=True, **SMALL).cancel()
        assert not job or site.api.wait([job])[0].state == "failed"
        serving = time.perf_counter() - began
        while True:
            with contextlib.suppress(headway.Refused):
                site.wire.ask("queues")  # this waits until all have been loaded
                return serving, time.perf_counter() - began

    def _kill(self, job):
        marks = {"HEADWAY_JOB_ID": str(job), "HEADWAY_HOME": self.site.home.path}
        for process in psutil.process_iter(["environ"]):
            if marks.items() <= (process.info["environ"] or {}).items():
                process.kill()


@contextlib.contextmanager
def queue_on(installed):
    with rig.shared_cluster(installed, *SIZE) as site:
        try:
            yield Queue(site)
        finally:
            for name in site.home.node_names():
                site.command("node", "down", name)
            while site.wire.ask("status")["running"]:
                time.sleep(0.1)


def requests(long, installed, peers):
    with queue_on(installed) as short:
        short.add(FEW // len(USERS))
        rounds = [(long.request_times(), short.request_times()) for _ in range(200)]
    for name in rounds[0][0]:
        many, few = (statistics.median(each[side][name] for each in rounds) for side in (0, 1))
        figures = f"{many * 1000:.2f} ms; with {FEW:,} {few * 1000:.2f} ms: {many / few:.2f}"
        if name == "Submit" and peers[0]:
            its_many, its_few = (1000 * each["submit"] for each in peers)
            figures += f"; HyperQueue {its_many:.2f} and {its_few:.2f} ms: {its_many / its_few:.2f}"
        rig.row(f"{name} with {JOBS:,} pending", figures, "at most 3", many <= 3 * few)


def huge_array(site):
    site.command("node", "drain", "n2")

    def cycle(size):
        job = site.api.submit(["true"], array=f"1-{size}", on="n2")
        site.api.jobs()
        job.hold()
        job.cancel()

    before = site.controller().memory_info().rss
    small, huge = (rig.median_seconds(lambda n=n: cycle(n), 100) for n in (10, 10_000_000))
    growth = (site.controller().memory_info().rss - before) / 2**20
    figures = f"{huge * 1000:.1f} ms; 10 tasks {small * 1000:.1f} ms: {huge / small:.2f}"
    figures += f"; {growth:+.1f} MB"
    work = "Submit, list, hold and cancel an array of 10,000,000"
    rig.row(work, figures, "constant", huge < 1.5 * small and growth < 10)


def poll(home, stop):
    """Fifty clients, each of which asks for a page of the queue once a second."""
    connections = [rig.Connection(home) for _ in range(POLLERS)]
    while not stop.is_set():
        for connection in connections:
            began = time.monotonic()
            connection.ask("jobs")
            stop.wait(1 / POLLERS - (time.monotonic() - began))


def never_read(site):
    channel = socket.socket(socket.AF_UNIX)
    frames.at_socket(site.home.controller, channel.connect)
    channel.setblocking(False)
    with contextlib.suppress(BlockingIOError):
        for _ in range(100_000):
            channel.send(
                frames.pack(b'{"version":%d,"seq":1,"request":{"op":"jobs"}}' % frames.VERSION)
            )
    return channel


def submission_p99(site):
    times = []
    for _ in range(1000):
        time.sleep(0.005)
        times.append(rig.seconds(lambda: site.api.submit(["true"], cpus=16, time="1d")))
    return statistics.quantiles(times, n=100)[98]


def busy_clients(site):
    quiet, before = submission_p99(site), site.controller().memory_info().rss
    stop = multiprocessing.Event()
    pollers = multiprocessing.Process(target=poll, args=(site.home, stop))
    pollers.start()
    listing = [rig.HEADWAY, "jobs", "--json"]
    with (
        never_read(site),
        subprocess.Popen(listing, env=site.env, stdout=subprocess.DEVNULL) as lister,
    ):
        busy = submission_p99(site)
        assert lister.poll() is None or JOBS < 1_000_000, "the listing ended too soon to count"
        lister.terminate()
    stop.set()
    pollers.join()
    growth = (site.controller().memory_info().rss - before) / 2**20
    figures = (
        f"{busy * 1000:.1f} ms; quiet {quiet * 1000:.1f} ms: {busy / quiet:.1f}; {growth:+.0f} MB"
    )
    work = f"Submit at p99 beside {POLLERS} pollers, a full listing and a deaf client"
    rig.row(work, figures, "at most 5; bounded", busy <= 5 * quiet and growth < 100)


def main():
    rig.heading()
    with rig.cluster("--nodes", 2, "--cpus", 2) as site:
        huge_array(site)
    if not rig.can_share():
        rig.row("A million jobs of many users", "skipped: it needs root", "", None)
        return
    peers = [rig.hyperqueue("queue", count) for count in (JOBS, FEW)]
    with rig.installed_for_all(USERS) as installed, queue_on(installed) as queue:
        site = queue.site
        empty = statistics.median(queue.restart_seconds()[0] for _ in range(3))
        before = site.controller().memory_info().rss
        queue.add(JOBS // len(USERS))
        each = (site.controller().memory_info().rss - before) / JOBS
        work = f"Memory for each of {JOBS:,} pending jobs of {len(USERS):,} users, all different"
        figures = f"{each:,.0f} bytes"
        if peers[0]:
            figures += f"; HyperQueue {peers[0]['bytes']:,.0f}: {each / peers[0]['bytes']:.2f}"
        rig.row(work, figures, "at most 1 KB", each <= 1024)
        requests(queue, installed, peers)
        busy_clients(site)

        serving, loaded = queue.restart_seconds()
        figures = f"{serving:.2f} s; empty {empty:.2f} s: {serving / empty:.2f}"
        work = f"Restart with {JOBS:,} pending, until it takes submissions and ends"
        rig.row(work, figures, "at most 2", serving <= 2 * empty)
        rig.row("The same, until jobs start again", f"{loaded:.0f} s", "", None)


if __name__ == "__main__":
    main()
