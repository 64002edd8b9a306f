"""Every policy still decides as it did: each job's start and its place, on generated workloads.

After a change that is meant to alter decisions, `python -m tests.scheduling.test_recorded` records
them anew. The diff of decisions.json then shows which policies it touched.
"""

import hashlib
import json
from functools import partial
from itertools import product
from pathlib import Path

import pytest

from tests.scheduling.rig import ONE_QUEUE, policy
from tests.scheduling.workloads import busy_site, play

RECORD = Path(__file__).with_name("decisions.json")
BACKFILLS = "none", "easy", "conservative", "unprotected"
SELECTIONS = "best-fit", "first-fit", "round-robin", "least-loaded"
QUEUES = """
sharing.order = "{0}"
queues.lab = {{parent = true, weight = 2, order = "{0}"}}
queues.small = {{min = {{cpus = 24}}, order = "{1}"}}
preemption = {{enabled = {2}, min_share_timeout = "1m", fair_share_timeout = "5m"}}
"""


def cases(seed=0):
    found = {}

    def site(name, text, nodes=9, jobs=80):
        found[name] = partial(busy_site, text, seed + len(found), nodes, jobs)

    for order, backfill in product(("fifo", "predictive"), BACKFILLS):
        for selection in SELECTIONS:
            text = policy(order, backfill, ONE_QUEUE, host_selection=selection, patience="15m")
            site(f"{order} {backfill} {selection}", text)
        site(f"{order} {backfill} per user", policy(order, backfill, patience="15m"))
    for between, within, preempts in product(
        ("drf", "fair", "fifo", "usage"), ("fifo", "fair", "predictive"), ("false", "true")
    ):
        text = policy("fifo", "easy", QUEUES.format(between, within, preempts), patience="15m")
        site(f"{between} over {within}" + " preempting" * (preempts == "true"), text)
    for order in ("fifo", "predictive"):
        site(f"{order} on 150 nodes", policy(order, patience="15m"), 150, 200)
    for number in range(seed, seed + 24):
        found[f"mixture {number}"] = lambda number=number: play(number)[0]
    return found


def summary(rig):
    """The counts and the sum tell how far a change went; the digest misses none."""
    starts = [
        (
            job.id,
            each.started_at,
            [(s.node, s.procs, s.cpus, s.memory, s.gpus) for s in each.slices],
        )
        for job in rig.started
        for each in job.attempts
    ]
    digest = hashlib.sha256(json.dumps(starts).encode()).hexdigest()[:16]
    total = sum(start for _, start, _ in starts)
    return f"{len(rig.started)} starts, {len(rig.preempted)} preempted, sum {total:.0f}, {digest}"


@pytest.mark.parametrize("name", cases())
def test_decisions_are_as_recorded(name):
    assert summary(cases()[name]()) == json.loads(RECORD.read_text())[name]


if __name__ == "__main__":
    found = {name: summary(run()) for name, run in cases().items()}
    RECORD.write_text(json.dumps(found, indent=0) + "\n")
