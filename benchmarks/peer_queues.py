"""A queue of different jobs that Slurm and HyperQueue can also be given in a few minutes."""

import os
from statistics import median

import rig
import slurm_run
import workloads
from throughput import spec_of

JOBS = 10_000


def ours():
    requests = workloads.waiting(JOBS + 50)
    with rig.cluster("--cpus", 16, "--memory", "16G") as site:
        site.api.submit(["sleep", "3600"], cpus=16, chdir=site.folder)
        before = site.controller().memory_info().rss
        site.api.submit_many(map(spec_of, requests[:JOBS]))
        found = {"bytes": (site.controller().memory_info().rss - before) / JOBS}
        specs = [[spec_of(each)] for each in requests[JOBS:]]
        found["submit"] = median(rig.seconds(lambda s=s: site.api.submit_many(s)) for s in specs)
        env = site.env | {"PATH": f"{site.home.path}/bin:{os.environ['PATH']}"}
        found |= slurm_run.command_seconds(requests[JOBS:], env=env, cwd=site.folder)
        site.command("down")
        found["restart"] = rig.seconds(lambda: (site.command("up"), site.api.submit_many(specs[0])))
        site.command("cancel", "--all")
    return found


def main():
    rig.heading()
    own, peers = (
        ours(),
        {"HyperQueue": rig.hyperqueue("queue", JOBS), "Slurm": rig.slurm("queue", JOBS)},
    )
    for key, work, factor, unit in (
        ("bytes", "Memory for each job", 1, "bytes"),
        ("submit", "Submit through Python", 1000, "ms"),
        *((name, f"`{name}`", 1000, "ms") for name in ("sbatch", "scontrol show job", "scancel")),
        ("restart", "Restart until a submission is taken", 1000, "ms"),
    ):
        figures = [f"{factor * own[key]:,.1f} {unit}"] + [
            f"{name} {factor * found[key]:,.1f}: {own[key] / found[key]:.2f}"
            for name, found in peers.items()
            if found and key in found
        ]
        rig.row(f"{work}, with {JOBS:,} different jobs pending", "; ".join(figures), "", None)


if __name__ == "__main__":
    main()
