"""What a replay costs beside the bare reference simulator, and how that grows with the jobs.

Usage: python benchmarks/replay.py [--shared DIR] [--exact [POLICY,POLICY]]

All figures are CPU time. --exact checks the figures of expected.json instead.
"""

import argparse
import json
import resource
import statistics
import subprocess
import sys
import time
from pathlib import Path

import rig
from msgspec.structs import replace

import headway

TRACES = ("KTH", "CTC", "CM5", "HPC2N", "Curie")


def timed(*command):
    """The CPU seconds of a whole process, and the figures that it prints."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    printed = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, json.loads(printed)


def simulated(path, policy, *options):
    return timed(rig.HEADWAY, "simulate", path, "--policy", policy, "--json", *options)


def against_reference(shared):
    ratios = []
    for name in TRACES:
        path = next((shared / "data/swf").glob(f"*{name}*"))
        bare, expected = timed(sys.executable, shared / "reference/reference.py", path, "easy")
        ours, found = simulated(path, "easy")
        assert expected.items() <= found.items(), (name, expected, found)
        ratios.append(ours / bare)
        figures = f"{ours:.1f} s; reference.py {bare:.1f} s: {ours / bare:.2f}"
        if ours > 1.5 * bare:  # what no scheduling at all would cost
            idle, unhindered = simulated(path, "fcfs", "--processors=10000000")
            assert unhindered["max_wait"] == 0
            figures += f"; with room for every job at once {idle:.1f} s: {idle / bare:.2f}"
        rig.row(
            f"EASY replay of {found['jobs']:,} jobs of {name}",
            figures,
            "at most 1.5",
            ours <= 1.5 * bare,
        )
    mean = statistics.geometric_mean(ratios)
    rig.row("Geometric mean of those", f"{mean:.2f}", "at most 2", mean <= 2)


def repeated(trace, times, period):
    jobs = [
        replace(job, submitted_at=job.submitted_at + turn * period)
        for turn in range(times)
        for job in trace.jobs
    ]
    return replace(trace, jobs=jobs)


def replay_seconds(trace):
    """Within this process, so that start-up does not flatter the ratio."""
    began = time.process_time()
    assert headway.simulate(trace, policy="easy").summary["jobs"] == len(trace.jobs)
    return time.process_time() - began


def growth():
    base = headway.generate_trace(1000)
    span = base.jobs[-1].submitted_at
    replay_seconds(base)  # or the first figure would include the imports
    for load, period in (("at a steady load", span), ("with a queue that keeps growing", span / 2)):
        before, many, after = (replay_seconds(repeated(base, n, period)) for n in (5, 50, 5))
        few = (before + after) / 2
        figures = f"{many:.1f} s; 5,000 jobs {few:.2f} s: {many / few:.1f}"
        rig.row(f"EASY replay of 50,000 jobs {load}", figures, "at most 12", many <= 12 * few)


def exact(shared, policies):
    traces = json.loads((shared / "reference/expected.json").read_text())["traces"]
    verdicts = []
    for policy in policies.split(","):
        for name, known in traces.items():
            if expected := known["policies"].get(policy):
                seconds, found = simulated(shared / "data/swf" / name, policy)
                verdicts.append(expected.items() <= found.items())
                rig.row(f"{name}, {policy}", f"{seconds:.0f} s", "exact", verdicts[-1])
    return bool(verdicts) and all(verdicts)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shared", type=Path, default=rig.ROOT.parent / "shared")
    parser.add_argument("--exact", nargs="?", const="fcfs,easy,conservative")
    options = parser.parse_args()
    rig.heading()
    if options.exact:
        return 0 if exact(options.shared, options.exact) else 1
    if options.shared.is_dir():
        against_reference(options.shared)
    else:
        rig.row("EASY replay of five traces", f"skipped: there is no {options.shared}", "", None)
    growth()
    return 0


if __name__ == "__main__":
    sys.exit(main())
