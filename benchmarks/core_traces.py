"""Replay public traces under the predictive policy, and print its results as ratios to EASY's.

Usage: python benchmarks/core_traces.py [--traces DIR] [NAME...]

A NAME is part of the name of an SWF file in DIR; the default is KTH. "One queue" is
`headway simulate --policy predictive`. "A queue per user" is a live cluster's default: the same
with an empty `--config`. A wide job has a quarter of the machine or more.
"""

import argparse
import os
from pathlib import Path
from statistics import geometric_mean

import headway

FIGURES = ("mean_bounded_slowdown", "mean_wait", "max_wait", "wide_jobs_mean_wait")
RUNS = {"one queue": {"policy": "predictive"}, "a queue per user": {"config": os.devnull}}


def figures(trace, **how):
    replay = headway.simulate(trace, **how)
    by_width = replay.waiting_by(lambda each: 4 * each.job.cpus >= trace.processors)
    found = replay.summary | {"wide_jobs_mean_wait": by_width.get(True, {}).get("mean_wait", 0)}
    return [found[figure] for figure in FIGURES]


def show(name, run, numbers):
    cells = ("-" if number is None else f"{number:,.2f}" for number in numbers)
    print(f"| {name} | {run} | {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["KTH"])
    parser.add_argument("--traces", type=Path, default=Path("../shared/data/swf"))
    options = parser.parse_args()
    if not options.traces.is_dir():
        print(f"Skipped: there are no traces in {options.traces}.")
        return
    print(f"| Trace | Run | {' | '.join(FIGURES)} |\n|{'---|' * (2 + len(FIGURES))}")
    ratios = {run: [] for run in RUNS}
    for name in options.names:
        trace = headway.read_trace(next(options.traces.glob(f"*{name}*")))
        easy = figures(trace, policy="easy")
        show(name, "EASY itself", easy)
        for run, how in RUNS.items():
            pairs = zip(figures(trace, **how), easy, strict=True)
            ratios[run].append([ours / theirs if theirs else None for ours, theirs in pairs])
            show(name, run, ratios[run][-1])
    for run, rows in ratios.items():
        columns = zip(*rows, strict=True)
        show("Geometric mean", run, [geometric_mean(c) if all(c) else None for c in columns])


if __name__ == "__main__":
    main()
