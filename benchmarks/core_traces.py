"""Replay public traces under the default policy, and print its results as ratios to EASY's.

Usage: python benchmarks/core_traces.py [--traces DIR] [--estimates] [NAME...]

A NAME is part of the name of an SWF file in DIR; the default is KTH. The default policy is a live
cluster's, with a queue per user; EASY is FIFO in one queue. A wide job has a quarter of the machine
or more. --estimates adds the median error of the expected starts, as a ratio to that of estimates
made from time limits alone.
"""

import argparse
from pathlib import Path
from statistics import geometric_mean

import headway

FIGURES = ("mean_bounded_slowdown", "mean_wait", "max_wait", "wide_jobs_mean_wait")


def figures(trace, **how):
    replay = headway.simulate(trace, **how)
    by_width = replay.waiting_by(lambda each: 4 * each.job.cpus >= trace.processors)
    return replay.summary | {"wide_jobs_mean_wait": by_width.get(True, {}).get("mean_wait", 0)}


def ratios(trace, estimates):
    ours, easy = figures(trace, estimates=estimates), figures(trace, policy="easy")
    pairs = [(ours[figure], easy[figure]) for figure in FIGURES]
    if estimates:
        pairs.append((ours["median_estimate_error"], ours["median_limit_estimate_error"]))
    return [first / second if first is not None and second else None for first, second in pairs]


def show(name, numbers, digits=2):
    cells = ("-" if number is None else f"{number:,.{digits}f}" for number in numbers)
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["KTH"])
    parser.add_argument("--traces", type=Path, default=Path("../shared/data/swf"))
    parser.add_argument("--estimates", action="store_true")
    options = parser.parse_args()
    if not options.traces.is_dir():
        print(f"Skipped: there are no traces in {options.traces}.")
        return
    titles = ["Trace", *FIGURES, *["estimate_error"] * options.estimates]
    print(f"| {' | '.join(titles)} |\n|{'---|' * len(titles)}")
    rows = []
    for name in options.names:
        trace = headway.read_trace(next(options.traces.glob(f"*{name}*")))
        rows.append(ratios(trace, options.estimates))
        show(name, rows[-1])
    columns = zip(*rows, strict=True)
    show("Geometric mean", [geometric_mean(each) if all(each) else None for each in columns], 3)


if __name__ == "__main__":
    main()
