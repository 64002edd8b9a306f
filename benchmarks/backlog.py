"""A million jobs: memory, the cost of requests, restarts, and clients that ask a great deal."""

import contextlib
import multiprocessing
import socket
import statistics
import subprocess
import sys
import time

import rig

import headway
from headway.protocol import frames

JOBS = int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000
POLLERS = 50


def add_pending(site, count):
    """Separate jobs that wait in the scheduler's queue, for the drained node n2."""
    before = site.wire.ask("status")["pending"]
    site.api.submit_many(
        headway.JobSpec(["convert", f"input/{number:07}.dat"], on="n2", chdir=site.folder)
        for number in range(count)
    )
    assert site.wire.ask("status")["pending"] == before + count


def request_times(site):
    """Seconds for one request of each kind."""
    jobs = []
    run = {"on": "n1", "chdir": site.folder, "output": "/dev/null"}
    return {
        "Submit": rig.seconds(lambda: jobs.append(site.api.submit(["true"], on="n2"))),
        "Show": rig.seconds(jobs[0].info),
        "Cancel": rig.seconds(jobs[0].cancel),
        "Dispatch": rig.seconds(lambda: site.api.submit(["/bin/true"], **run).wait()),
    }


def requests(site):
    """In turns with an empty cluster."""
    with rig.cluster("--nodes", 2, "--cpus", 2) as other:
        other.command("node", "drain", "n2")
        rounds = [(request_times(site), request_times(other)) for _ in range(300)]
    for name in rounds[0][0]:
        full, empty = (statistics.median(each[side][name] for each in rounds) for side in (0, 1))
        figures = f"{full * 1000:.2f} ms; empty {empty * 1000:.2f} ms: {full / empty:.2f}"
        rig.row(f"{name} with {JOBS:,} pending", figures, "at most 2", full <= 2 * empty)


def restart_seconds(site):
    """From `up` until jobs can run."""
    times = []
    for _ in range(3):
        site.command("down")
        times.append(rig.seconds(lambda: site.command("up")))
    return statistics.median(times)


def huge_array(site):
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
            channel.send(frames.pack(b'{"version":1,"seq":1,"request":{"op":"jobs"}}'))
    return channel


def submission_p99(site):
    times = []
    for _ in range(1000):
        time.sleep(0.005)
        times.append(rig.seconds(lambda: site.api.submit(["true"], on="n2")))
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
        site.command("node", "drain", "n2")
        restart_empty = restart_seconds(site)
        huge_array(site)
        before = site.controller().memory_info().rss
        add_pending(site, JOBS // 10)
        restart_tenth = restart_seconds(site)
        add_pending(site, JOBS - JOBS // 10)
        each = (site.controller().memory_info().rss - before) / JOBS
        rig.row(
            f"Memory for each of {JOBS:,} pending jobs",
            f"{each:.0f} bytes",
            "at most 1 KB",
            each <= 1000,
        )
        requests(site)
        busy_clients(site)

        full = restart_seconds(site)
        figures = f"{full:.1f} s; a tenth {restart_tenth:.1f} s: {full / restart_tenth:.1f}"
        rig.row(f"Restart with {JOBS:,} pending", figures, "at most 12", full <= 12 * restart_tenth)
        site.command("cancel", "--all")
        ended = restart_seconds(site)
        figures = f"{ended:.2f} s; none {restart_empty:.2f} s: {ended / restart_empty:.2f}"
        rig.row(f"Restart with {JOBS:,} ended", figures, "at most 2", ended <= 2 * restart_empty)


if __name__ == "__main__":
    main()
