"""`headway.Executor` beside the standard library's pool, Dask, Parsl and submitit.

Usage: python benchmarks/calls.py

The last three are those of `make peers`, and need root for a network namespace.
"""

import os
import statistics
import subprocess
import sys

import rig

import headway

CALLS, ROUNDS = 10_000, 3
PEERS = rig.ROOT / ".venv-peers/bin"
# They get few enough to end in seconds, and are compared with all of ours all the same.
OTHERS = {"dask": ("Dask distributed", 2000), "parsl": ("Parsl's HTEX", 2000)}
OTHERS |= {"submitit": ("submitit", 8)}


def peer(name, count, python=sys.executable, prefix=()):
    command = [*prefix, python, rig.ROOT / "benchmarks/peers/calls_run.py", name, str(count)]
    env = os.environ | {"PATH": f"{PEERS}:{os.environ['PATH']}"}
    done = subprocess.run(command, capture_output=True, text=True, env=env, timeout=600)
    assert done.returncode == 0, done.stderr
    return float(done.stdout.split()[-1])


def main():
    rig.heading()
    ours, pools = [], []
    with rig.cluster("--cpus", 2) as site, headway.Executor(2, cluster=site.api) as executor:

        def run(count):
            assert list(executor.map(abs, range(count))) == list(range(count))

        for _ in range(ROUNDS):
            run(1000)
            ours.append(rig.seconds(lambda: run(CALLS)))
            pools.append(peer("pool", CALLS))
        run(4)
        one = 1000 * rig.median_seconds(lambda: executor.submit(abs, 1).result(), 200)
    own, pool = statistics.median(ours), statistics.median(pools)
    work = f"{CALLS:,} Python calls through `map`, 2 workers"
    figures = f"{own:.2f} s; `ProcessPoolExecutor` {pool:.2f} s: {own / pool:.2f}"
    rig.row(work, figures, "at most 2", own <= 2 * pool)
    for name, (title, count) in OTHERS.items():
        if not any(PEERS.parent.glob(f"lib/*/site-packages/{name}")) or os.geteuid():
            rig.row("The same", f"{title} is not installed, or this is not root", "below 1", None)
            continue
        theirs = peer(name, count, PEERS / "python", [rig.LOOPBACK_ONLY])
        figures = f"{title} {theirs:.1f} s for only {count:,} calls: {own / theirs:.2f}"
        rig.row("The same", figures, "below 1", own < theirs)
    rig.row("One call on a warm worker", f"{one:.1f} ms", "at most 10 ms", one <= 10)


if __name__ == "__main__":
    main()
