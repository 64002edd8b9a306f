"""Print, as JSON, one round of release 0.1's benchmarks for the Headway that is installed here.

Usage: python release_run.py BENCHMARKS [TRACE...], with that release's folder of benchmarks.
Every figure is a cost, so less is better.
"""

import json
import subprocess
import sys
from functools import partial
from importlib import import_module
from pathlib import Path
from statistics import median

sys.path.insert(0, sys.argv.pop(1))
TRACES, sys.argv[1:] = sys.argv[1:], []
backlog, replay, rig, throughput = map(import_module, ("backlog", "replay", "rig", "throughput"))

TASKS, PENDING = 5000, 100_000


def tasks():
    for slots in 2, 16:
        yield f"A task of an array, {slots} slots (µs)", 1e6 / throughput.array_rate(slots, TASKS)
    yield "One of 5,000 equal jobs, 16 slots (µs)", 1e6 / throughput.separate_rate(16, TASKS)


def requests():
    with rig.cluster() as site:
        latency = median(throughput.start_latency(site) for _ in range(40))
        yield "Submit to process running (ms)", 1000 * latency
        yield "Idle memory (MB)", sum(each.memory_info().rss for each in site.processes()) / 1e6
        run = partial(subprocess.run, cwd=site.folder, env=site.env, check=True, stdout=-1)
        (site.folder / "job.sh").write_text("#!/bin/sh\n#SBATCH --time=5 --mem=100M --hold\ntrue\n")
        programs = Path(site.home.path, "bin")
        job = run([programs / "sbatch", "--parsable", "job.sh"]).stdout.strip()
        for name, words in {
            "sbatch job.sh": [programs / "sbatch", "job.sh"],
            "squeue -j ID": [programs / "squeue", "-j", job],
            "sacct -j ID": [programs / "sacct", "-j", job],
            "headway submit": [rig.HEADWAY, "submit", "--hold", "--", "true"],
        }.items():
            yield f"`{name}` (ms)", 1000 * rig.median_seconds(partial(run, words), 20)


def long_queue():
    with rig.cluster("--nodes", 2, "--cpus", 2) as site:
        site.command("node", "drain", "n2")
        yield "Restart, empty (s)", backlog.restart_seconds(site)
        before = site.controller().memory_info().rss
        backlog.add_pending(site, PENDING)
        each = (site.controller().memory_info().rss - before) / PENDING
        yield f"Memory for each of {PENDING:,} equal jobs (bytes)", each
        rounds = [backlog.request_times(site) for _ in range(100)]
        for name in rounds[0]:
            yield f"{name} with those pending (ms)", 1000 * median(each[name] for each in rounds)
        yield "Restart with those pending (s)", backlog.restart_seconds(site)


def replays():
    for path in TRACES:
        yield f"EASY replay of {Path(path).name[:3]} (s)", replay.simulated(path, "easy")[0]


if __name__ == "__main__":
    print(json.dumps(dict([*tasks(), *requests(), *long_queue(), *replays()])))
