"""Asking for a few jobs when the store holds millions that have ended."""

import contextlib
import getpass
import sqlite3
import subprocess
import sys
import time
from functools import partial

import rig

FEW, MANY = 5000, int(sys.argv[1]) if len(sys.argv) > 1 else 5_000_000
OWN = 50
# Copies of the first job. They end over 20 days, up to now, and belong to 1,000 other users; but a
# hundredth are the asker's own, and ended more than a day ago.
COPY = """
WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < :count),
made AS (SELECT 1000 + n AS id, n, :now - 1728000.0 * (:count - n) / :count AS ended FROM numbers),
owned AS (SELECT *, iif(n % 100 = 0 AND ended < :now - 86400, :me, 'user' || (n % 1000)) AS who
          FROM made)
INSERT INTO jobs (id, owner, name, queue, partition_name, state, ended_at, record)
SELECT owned.id, who, name, who, partition_name, state, ended,
       json_set(record, '$.id', owned.id, '$.user', who, '$.queue', who, '$.ended_at', ended)
FROM owned, jobs WHERE jobs.id = 1
"""


@contextlib.contextmanager
def cluster_with(ended):
    with rig.cluster("--cpus", 2) as site:
        site.api.wait([site.api.submit(["true"], chdir=site.folder) for _ in range(OWN)])
        for _ in range(OWN):
            site.api.submit(["true"], hold=True)
        site.command("down")
        with contextlib.closing(sqlite3.connect(site.home.store)) as store, store:
            values = {"count": ended - OWN, "now": time.time(), "me": getpass.getuser()}
            store.execute("PRAGMA cache_size = -1000000")
            store.execute(COPY, values)
            last = "UPDATE records SET value = ? WHERE kind = 'counter' AND key = 'job'"
            store.execute(last, [str(1000 + ended)])
        site.restart_seconds = rig.seconds(lambda: site.command("up"))
        yield site


def lines(site, program, *words):
    path = rig.HEADWAY if program == "headway" else f"{site.home.path}/bin/{program}"
    return subprocess.check_output([path, *words], env=site.env).count(b"\n")


def main():
    rig.heading()
    commands = {
        "headway jobs": ("headway", "jobs"),
        "squeue -j ID": ("squeue", "-j", str(OWN + 1)),
        "sacct -j ID": ("sacct", "-j", "7"),
        "sacct -u USER -S now-12hours": ("sacct", "-u", getpass.getuser(), "-S", "now-12hours"),
    }
    slurms = rig.slurm("history", FEW, MANY) or {}
    with cluster_with(MANY) as large, cluster_with(FEW) as small:
        for name, words in commands.items():
            asking = [partial(lines, site, *words) for site in (large, small)]
            assert asking[0]() == asking[1]() > 1
            many, few = rig.in_turns(*(partial(rig.seconds, each) for each in asking), rounds=30)
            figures = f"{many * 1000:.0f} ms; with {FEW:,} {few * 1000:.0f} ms: {many / few:.2f}"
            if name in slurms:
                its_few, its_many = (1000 * each for each in slurms[name])
                figures += (
                    f"; Slurm {its_many:.0f} ms and {its_few:.0f} ms: {its_many / its_few:.2f}"
                )
            rig.row(f"`{name}` with {MANY:,} ended", figures, "at most 2", many <= 2 * few)
        many, few = large.restart_seconds, small.restart_seconds
        figures = f"{many:.2f} s; with {FEW:,} {few:.2f} s: {many / few:.2f}"
        rig.row(f"Restart with {MANY:,} ended", figures, "at most 2", many <= 2 * few)


if __name__ == "__main__":
    main()
