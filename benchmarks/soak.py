"""A million tasks with clients coming and going: do memory, descriptors and the spool stay flat?"""

import argparse
import contextlib
import os
import socket
import statistics
import time

import psutil
import rig

from headway.protocol import frames

WAVES = 500
SLACK = 1.1


def sample(site):
    """Megabytes resident, open descriptors, and kilobytes of spool."""
    memory = descriptors = spool = 0
    for process in site.processes():
        with contextlib.suppress(psutil.Error):
            memory += process.memory_info().rss
            descriptors += process.num_fds()
    for name in site.home.node_names():
        for folder, _, files in os.walk(f"{site.home.node(name)}/spool"):
            with contextlib.suppress(OSError):
                spool += sum(os.path.getsize(f"{folder}/{each}") for each in files)
    return memory / 2**20, descriptors, spool / 1024


def visit(site, job):
    """New clients, one of which leaves without reading its answer."""
    site.command("jobs")
    site.command("run", "--", "true")
    with socket.socket(socket.AF_UNIX) as channel:
        frames.at_socket(site.home.controller, channel.connect)
        request = b'{"version":%d,"seq":1,"request":{"op":"wait","jobs":["%d"]}}'
        channel.sendall(frames.pack(request % (frames.VERSION, job.id)))


def stretches(samples, column):
    """The medians of the second fifth and of the last."""
    fifth = len(samples) // 5
    parts = samples[fifth : 2 * fifth], samples[-fifth:]
    return [statistics.median(each[column] for each in part) for part in parts]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=1_000_000)
    parser.add_argument("--minutes", type=float, default=60)
    options = parser.parse_args()
    size, samples, began = options.tasks // WAVES, [], time.monotonic()
    with rig.cluster("--nodes", 2, "--cpus", 2) as site:
        for wave in range(1, WAVES + 1):
            how = {"array": f"1-{size}", "time": 60 + wave, "output_pack": site.folder / "pack"}
            job = site.api.submit(["/bin/echo", "done"], **how)
            visit(site, job)
            assert job.wait().tasks == {"completed": size}
            assert site.command("logs", f"{job.id}_{size}") == "done\n"
            samples.append(sample(site))
            time.sleep(max(0.0, began + 60 * options.minutes * wave / WAVES - time.monotonic()))
        files = len(os.listdir(site.folder / "pack"))
    rig.heading()
    work = f"{options.tasks:,} tasks over {(time.monotonic() - began) / 60:.0f} minutes"
    peers = rig.hyperqueue("soak", WAVES, max(1, size // 10))
    for column, (name, unit) in enumerate(
        (("memory", " MB"), ("descriptors", ""), ("spool", " KB"))
    ):
        early, late = stretches(samples, column)
        figures = f"last fifth {late:,.0f}{unit}; second {early:,.0f}{unit}: {late / early:.2f}"
        if peers and column < len(peers[0]):
            its_early, its_late = stretches(peers, column)
            figures += f"; HyperQueue, a tenth of them, {its_late:,.0f} and {its_early:,.0f}"
            figures += f": {its_late / its_early:.2f}"
        rig.row(f"{work}: {name}", figures, f"at most {SLACK}", late <= SLACK * early)
    rig.row(f"{work}: files of output", str(files), "", None)


if __name__ == "__main__":
    main()
