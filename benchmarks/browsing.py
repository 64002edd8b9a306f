"""The dashboard's pages and searches, with a million jobs in the history and with a thousand."""

import contextlib
import itertools
import json
import sqlite3
import sys
import time
from functools import partial

import httpx
import rig
from dashboard import served

FEW, MANY = 1000, int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000
ROUNDS = 21
WORDS = ["Train", "align", "Größe", "eval", "sim"]
# Copies of the first job, each with a name of its own. They belong to 100 users, end over 30 days,
# and ran for up to an hour. One in seven failed.
COPY = """
WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < :count),
made AS (SELECT 1000 + n AS id, 'user' || (n * 37 % 100) AS who, n * 7919 % 3600 + 1 AS ran,
                :now - 2592000.0 * (:count - n) / :count AS ended,
                iif(n % 7, 'completed', 'failed') AS how,
                json_extract(:words, '$[' || (n % 5) || ']') || '-' || n AS called FROM numbers)
INSERT INTO jobs (id, owner, name, queue, partition_name, state, ended_at, record)
SELECT made.id, who, called, who, partition_name, how, ended,
       json_set(record, '$.id', made.id, '$.user', who, '$.queue', who, '$.name', called,
                '$.state', how, '$.outcome.state', how, '$.submitted_at', ended - ran - 5,
                '$.ended_at', ended, '$.attempts[0].started_at', ended - ran,
                '$.attempts[0].ended_at', ended)
FROM made, jobs WHERE jobs.id = 1
"""
# Each has what its answer must hold. {n} differs from one request to the next.
PAGES = {
    "Search for one name": ("/jobs?name=TRAIN-{n}5", "Train-"),
    "Search for a fifth of all": ("/jobs?name=GRÖSSE", "Größe-"),
    "Search for one digit": ("/jobs?name={digit}", "1 to 50 of"),
    "Search that finds nothing": ("/jobs?name=sim-{n}x", "No job matches"),
    "Search of one user's failed jobs": ("/jobs?name=a&user=user{n}&state=failed", "Jobs"),
    "Search sorted by name": ("/jobs?name=al&sort=name&offset=1{n}", "align-"),
    "`/jobs` by time, far in": ("/jobs?state=all&sort=time&offset={middle}", "Previous"),
    "`/jobs`, active": ("/jobs", "waits"),
    "`/jobs/ID`": ("/jobs/11{n}", "Details"),
    "`/jobs/ID` of an array": ("/jobs/2", "100 completed"),
    "`/`": ("/", "waits"),
    "`/report`": ("/report", "left most idle"),
    **{f"`/{each}`": (f"/{each}", "<h1>") for each in ("plan", "nodes", "queues", "projects")},
    **{f"`/{each}`": (f"/{each}", "<h1>") for each in ("audit", "submit")},
}


@contextlib.contextmanager
def dashboard_with(count):
    """Gives a client, and the seconds until the first search could be answered."""
    with rig.cluster("--cpus", 2) as site:
        site.api.submit(["true"], chdir=site.folder).wait()
        site.api.submit(["true"], array="1-100", chdir=site.folder, output="/dev/null").wait()
        site.api.submit(["true"], name="waits", hold=True)
        site.command("down")
        with contextlib.closing(sqlite3.connect(site.home.store)) as store, store:
            store.execute("PRAGMA cache_size = -1000000")
            words = json.dumps(WORDS)
            store.execute(COPY, {"count": count, "now": time.time(), "words": words})
            last = "UPDATE records SET value = ? WHERE kind = 'counter' AND key = 'job'"
            store.execute(last, [str(1000 + count)])
        site.command("up")
        with served(site) as address:
            url, _, token = address.partition("#token=")
            headers, began = {"authorization": f"Bearer {token}"}, time.perf_counter()
            with httpx.Client(
                base_url=url, headers=headers, trust_env=False, timeout=120
            ) as client:
                tries = (client.get("/jobs?state=all") for _ in range(1000))
                whole = next(each for each in tries if each.status_code != 503)
                assert f'id="total">{count + 3:,}<' in whole.text
                yield client, time.perf_counter() - began


def fetch(client, count, numbers, path, expected):
    n = next(numbers)
    path = path.format(n=n, digit=n % 10, middle=count // 2 + n)
    began = time.perf_counter()
    answer = client.get(path)
    seconds = time.perf_counter() - began
    assert answer.status_code == 200 and expected in answer.text, path
    return seconds


def main():
    rig.heading()
    with dashboard_with(MANY) as (large, indexing), dashboard_with(FEW) as (small, _):
        rig.row(f"Indexing {MANY:,} old jobs, once", f"{indexing:.0f} s", "", None)
        for work, page in PAGES.items():
            asking = [
                partial(fetch, client, count, itertools.count(10), *page)
                for client, count in ((large, MANY), (small, FEW))
            ]
            first, _ = (each() for each in asking)
            many, few = rig.in_turns(*asking, rounds=ROUNDS)
            figures = f"{many * 1000:.1f} ms, at first {first * 1000:.0f}; "
            figures += f"with {FEW:,} {few * 1000:.1f} ms: {many / few:.2f}"
            rig.row(f"{work}, with {MANY:,} jobs", figures, "at most 3", many <= 3 * few)


if __name__ == "__main__":
    main()
