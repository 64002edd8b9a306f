"""Run many seeds and count what happened, or tell the whole story of one."""

import argparse
import sys
import time
from collections import Counter

from tests.faults.simulation.clock import Violation
from tests.faults.simulation.world import World


def main():
    parser = argparse.ArgumentParser("python -m tests.faults.simulation", description=__doc__)
    parser.add_argument("--seeds", type=int, default=10_000, help="how many")
    parser.add_argument("--first", type=int, default=0, help="the first of them")
    parser.add_argument("--tell", type=int, metavar="SEED", help="print every event of this seed")
    options = parser.parse_args()
    if options.tell is not None:
        try:
            World(options.tell, print).run()
        except Violation as violation:
            return str(violation)
        return 0
    seen = Counter(violations=0)
    for seed in range(options.first, options.first + options.seeds):
        try:
            seen.update(World(seed).run().seen)
        except Violation as violation:
            seen["violations"] += 1
            print(f"seed {seed}: {str(violation)[:300]}", flush=True)
        if (done := seed + 1 - options.first) % 1000 == 0:
            print(f"{done:,} seeds are done", file=sys.stderr, flush=True)
    for what, count in sorted(seen.items()):
        print(f"{count:12,}  {what}")
    print(f"{options.seeds:,} seeds in {time.process_time():.0f} s of CPU")
    return 1 if seen["violations"] else 0


sys.exit(main())
