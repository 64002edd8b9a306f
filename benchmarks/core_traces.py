"""Replay traces through the scheduling core, and compare each policy with EASY.

Usage: python benchmarks/core_traces.py [--shared DIR] [--policies P,P] [NAME...]

FIFO policies are checked against the reference simulator's figures. `per-user` is the live
default: predictive, with a queue for each user. A wide job has a quarter of the machine or more.
"""

import argparse
import json
import math
import runpy
import sys
import time
from pathlib import Path

from core_driver import Driver

from headway.model.jobs import Shape
from headway.model.nodes import Hardware

ONE_QUEUE = 'sharing.placement = [{rule = "default"}]\n'
FIFO = ONE_QUEUE + 'scheduler.order = "fifo"\n'
POLICIES = {
    "fcfs": FIFO + 'scheduler.backfill = "none"',
    "easy": FIFO,
    "conservative": FIFO
    + 'scheduler.backfill = "conservative"\nscheduler.backfill_depth = 1000000',
    "predictive": ONE_QUEUE,
    "per-user": "",
}


def replay(trace, size, policy):
    driver, jobs, place = Driver(POLICIES[policy], [Hardware(size)]), [], 0
    while place < len(trace) or driver.ends:
        wake_at = driver.scheduler.wake_at
        now = min(
            driver.ends[0][0] if driver.ends else math.inf,
            trace[place].submit if place < len(trace) else math.inf,
            math.inf if wake_at is None else wake_at,
        )
        while driver.ends and driver.ends[0][0] == now:
            driver.end_next()
        driver.now = now
        while place < len(trace) and (each := trace[place]).submit == now:
            shape = Shape(time=each.estimate, procs=each.width)
            jobs.append(driver.submit(f"u{each.user}", shape, each.runtime))
            place += 1
        driver.schedule()
    return [job.attempts[-1].started_at for job in jobs]


def figures(trace, size, starts):
    waits = [start - job.submit for job, start in zip(trace, starts, strict=True)]
    pairs = list(zip(trace, waits, strict=True))
    wide = [wait for job, wait in pairs if 4 * job.width >= size]
    return {
        "slowdown": sum(max(1, (w + j.runtime) / max(j.runtime, 10)) for j, w in pairs)
        / len(pairs),
        "mean wait": sum(waits) / len(waits),
        "longest wait": max(waits),
        "wide jobs' mean wait": sum(wide) / len(wide),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["KTH", "CTC", "CM5", "HPC2N", "Curie"])
    parser.add_argument("--shared", type=Path, default=Path("../shared"))
    parser.add_argument("--policies", default="predictive,per-user")
    options = parser.parse_args()
    if not options.shared.is_dir():
        print(f"Skipped: there are no traces in {options.shared}.")
        return False
    load = runpy.run_path(str(options.shared / "reference/reference.py"))["load"]
    expected = json.loads((options.shared / "reference/expected.json").read_text())["traces"]
    ratios, exact = {}, True
    for name in options.names:
        path = next((options.shared / "data/swf").glob(f"*{name}*"))
        trace, size = load(str(path))
        for policy in dict.fromkeys(["easy", *options.policies.split(",")]):
            began = time.process_time()
            starts = replay(trace, size, policy)
            cost = 1e6 * (time.process_time() - began) / len(trace)
            found = figures(trace, size, starts)
            if policy == "easy":
                easy = found
            row = [found[key] / easy[key] for key in found]
            ratios.setdefault(policy, []).append(row)
            note = ""
            if known := expected.get(path.name, {}).get("policies", {}).get(policy):
                note = "exact" if sum(starts) == known["sum_of_starts"] else "DIFFERS"
                exact &= note == "exact"
            show(name, policy, found, row, f"{cost:.0f} us a job {note}")
    for policy, rows in ratios.items():
        means = [math.prod(column) ** (1 / len(rows)) for column in zip(*rows, strict=True)]
        show("mean", policy, easy, means, "(geometric)")
    return not exact


def show(name, policy, keys, ratios, note):
    text = ", ".join(f"{key} {ratio:.2f}" for key, ratio in zip(keys, ratios, strict=True))
    print(f"{name:8} {policy:12} {text}; {note}", flush=True)


if __name__ == "__main__":
    sys.exit(main())
