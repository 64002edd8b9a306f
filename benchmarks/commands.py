"""How long the commands that are called in loops take, against a bare start of Python.

The commands take turns, so that a change in the machine's load falls on all of them alike.
"""

import argparse
import statistics
import subprocess
import sys
from functools import partial

from rig import HEADWAY, cluster, heading, row, seconds

MOST_TIMES = 3


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=100)
    repeats = parser.parse_args().repeats
    with cluster("--nodes", 2, "--cpus", 4, "--memory", "8000M") as site:
        run = partial(
            subprocess.run,
            cwd=site.folder,
            check=True,
            capture_output=True,
            text=True,
            env=site.env,
        )
        (site.folder / "job.sh").write_text("#!/bin/sh\n#SBATCH --time=5 --mem=100M --hold\ntrue\n")
        programs = f"{site.home.path}/bin"
        job = run([f"{programs}/sbatch", "--parsable", "job.sh"]).stdout.strip()
        commands = {
            "python -c pass": [sys.executable, "-c", "pass"],
            "sbatch job.sh": [f"{programs}/sbatch", "job.sh"],
            "squeue -j ID": [f"{programs}/squeue", "-j", job],
            "sacct -j ID": [f"{programs}/sacct", "-j", job],
            "headway submit": [HEADWAY, "submit", "--hold", "--memory=100M", "--", "true"],
            "headway jobs ID": [HEADWAY, "jobs", job],
            "headway show ID": [HEADWAY, "show", job],
        }
        times = {name: [] for name in commands}
        for _ in range(repeats):
            for name, words in commands.items():
                times[name].append(seconds(partial(run, words)))
    medians = {name: statistics.median(each) for name, each in times.items()}
    bare = medians.pop("python -c pass")
    heading()
    row("`python -c pass`", f"{bare * 1000:.1f} ms", "", None)
    for name, median in medians.items():
        has_target = not name.startswith("sacct")
        row(
            f"`{name}`",
            f"{median * 1000:.1f} ms, {median / bare:.2f} times Python's start",
            f"at most {MOST_TIMES} times" if has_target else "",
            median <= MOST_TIMES * bare if has_target else None,
        )


if __name__ == "__main__":
    main()
