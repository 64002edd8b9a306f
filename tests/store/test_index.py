"""The index answers as reading every job would, on SQLite and on PostgreSQL."""

import random
from contextlib import closing

import pytest
import sqlalchemy as sa
from msgspec.structs import replace

from headway.controller.index import bitmaps, fields, indexer
from headway.controller.store import pruning
from headway.controller.store.database import StoreFailed
from headway.controller.store.locations import open_database
from headway.controller.store.store import Batch
from headway.model.jobs import Attempt, Job, Need, Shape, Slice, State
from headway.model.text import folded
from tests.protocol import rig as rigs
from tests.protocol.rig import NOW, Rig

DAY = 86400
NAMES = [
    "train",
    "Train-1111",
    "TRAIN_2",
    "50%",
    "a_b",
    'it\'s "x"',
    "Größe",
    "ÉCOLE",
    "模型",
    "\\",
]
NAMES += ["x" * 300 + "Needle", "Οδυσσεύς", "two\nlines"]
WORDS = [
    "t",
    "IN",
    "ain-11",
    "1111",
    "%",
    "_",
    "'",
    '"x',
    "GRÖSSE",
    "e\u0301c",
    "型",
    "\\",
    "needle",
]
WORDS += ["ΣΕΎΣ", "nowhere", "7", "n-1", "o\nl", "x" * 280]
ENDS = [State.COMPLETED, State.FAILED, State.TIMEOUT]


@pytest.fixture(params=["sqlite", "postgresql"])
def rig(request, tmp_path, monkeypatch):
    place = str(tmp_path / "a.db") if request.param == "sqlite" else request.getfixturevalue("url")
    with closing(open_database(place)) as database:
        monkeypatch.setattr(rigs, "Database", lambda _: database)
        yield Rig()


def ended_job(number, chance):
    ended_at = NOW - chance.uniform(0, 40 * DAY)
    slices = (Slice("n1", 1, chance.randint(1, 4), 2**30),)
    attempt = Attempt(1, slices, ended_at - chance.choice([0.5, 60, 9000]), ended_at=ended_at)
    attempt.cpu_seconds, attempt.peak_memory = chance.random() / 2, chance.randrange(2**30)
    shape = Shape(chance.choice(["main", "gpu"]), needs=(Need("memory", 2**30),))
    name = chance.choice(NAMES) + chance.choice(["", f"-{chance.randrange(2000)}"])
    user, queue = chance.choice(["ann", "anna", "bob"]), chance.choice(["lab", "lab.a", "labs"])
    job = Job(number, user, shape, attempt.started_at - 5, name, queue, state=chance.choice(ENDS))
    return replace(job, attempts=(attempt,), ended_at=ended_at)


def store(rig, jobs):
    rig.store.commit(Batch(list(jobs)), NOW)
    last = max(rig.engine.state.cluster.last_job, *(job.id for job in jobs))
    rig.engine.state.cluster.last_job = last
    rig.turn()


def find(rig, **fields):
    found = rig.ask(op="find", **fields)["result"]
    return [job["id"] for job in found["jobs"]], found["total"]


def check_against(rig, jobs, chance):
    for word in WORDS:
        expected = [job.id for job in jobs.values() if folded(word) in folded(job.name)]
        assert find(rig, containing=word) == (sorted(expected)[:200], len(expected)), word
    for order in ("id", "name", "user", "queue", "state", "time", "ended") * 2:
        users, states = chance.choice([[], ["ann"]]), chance.choice([ENDS, ENDS[1:]])
        falling, offset = chance.random() < 0.5, chance.randrange(120)
        value_of = fields.FIELDS.get(order, lambda job: ())
        chosen = [j for j in jobs.values() if j.state in states and j.user in (users or [j.user])]
        chosen.sort(key=lambda job: (value_of(job), job.id), reverse=falling)
        how = {"order": order, "falling": falling, "offset": offset, "limit": 20}
        expected = [job.id for job in chosen[offset : offset + 20]], len(chosen)
        assert find(rig, users=users, states=states, **how) == expected, how
    since = (NOW // DAY - 30) * DAY
    read, kept = (
        rig.ask(op="report", since=since, by=["user", "queue"], wasteful=5, by_days=way)["result"]
        for way in (False, True)
    )
    assert len(read["rows"]) == 9 and len(read["wasteful"]) == 5
    for exact, summed in zip(read["rows"], kept["rows"], strict=True):
        assert summed == pytest.approx(exact | {"longest_wait": None})
    assert kept["wasteful"] == read["wasteful"]


def test_searches_orders_and_reports_follow_every_change(rig):
    chance = random.Random(1)
    ids = [*range(1, 200), *range(bitmaps.BLOCK - 150, bitmaps.BLOCK + 150), 2**40]
    jobs = {number: ended_job(number, chance) for number in ids}
    store(rig, jobs.values())
    check_against(rig, jobs, chance)

    changed = {number: ended_job(number, chance) for number in chance.sample(ids, 250)}
    store(rig, [ended_job(number, chance) for number in changed])
    rig.restart()  # the journal is in the store
    store(rig, changed.values())
    jobs |= changed
    check_against(rig, jobs, chance)

    list(pruning.prune(rig.store, (), 25 * DAY, NOW))
    kept = {number: job for number, job in jobs.items() if job.ended_at >= NOW - 25 * DAY}
    assert len(kept) < len(jobs)
    check_against(rig, kept, chance)


def test_a_write_that_fails_or_a_change_while_it_reads_loses_nothing(rig, monkeypatch):
    chance = random.Random(2)
    jobs = {number: ended_job(number, chance) for number in range(1, 500)}
    store(rig, jobs.values())
    index = rig.engine.state.index
    for fails in (True, False):
        index.work()  # which reads the first jobs, and has yet to write
        jobs[3] = ended_job(3, chance)
        store(rig, [jobs[3]])
        if fails:
            with monkeypatch.context() as patch, pytest.raises(StoreFailed):
                patch.setattr(
                    indexer.sums,
                    "write",
                    lambda *_: rig.store.database.rows(sa.text("SELECT nothing")),
                )
                list(index.catch_up())
    check_against(rig, jobs, chance)


def test_private_jobs_are_found_and_counted_only_by_those_who_may_list_them(rig):
    chance = random.Random(3)
    jobs = [ended_job(number, chance) for number in range(1, 100)]
    text = '[cluster]\nprivate_jobs = true\n[queues.lab]\nadmins = ["bob"]\n[queues."lab.a"]'
    assert "result" in rig.ask(op="apply-config", text=text)
    store(rig, jobs)
    for rig.user, may_list in {
        "ann": lambda job: job.user == "ann",
        "bob": lambda job: job.user == "bob" or job.queue != "labs",
        "root": lambda job: True,
    }.items():
        expected = [job.id for job in jobs if may_list(job) and "r" in job.name.lower()]
        assert find(rig, containing="R") == (expected, len(expected))
        listed = rig.ask(op="jobs", select={"containing": "R"}, ended_since=0)["result"]["jobs"]
        assert [job["id"] for job in listed] == expected


def test_a_long_history_is_indexed_in_idle_time_and_says_so_meanwhile(rig, monkeypatch):
    monkeypatch.setattr(indexer, "_MOST_AWAITED", 2)
    chance = random.Random(4)
    store(rig, [replace(ended_job(n, chance), name=f"job{n}") for n in range(1, 1501)])
    assert "has 1,100 jobs left" in rig.ask(op="find")["error"]["message"]
    listed = rig.ask(op="jobs", select={"containing": "JOB77"}, ended_since=0)["result"]
    assert [job["id"] for job in listed["jobs"]] == [77] and listed["next"] == 200
    rig.engine.turn(NOW, 5.0)
    while rig.engine.has_reads:
        rig.engine.read_some()
    assert rig.engine.state.index.behind == 0
    assert find(rig, containing="JOB77") == ([77, *range(770, 780)], 11)
