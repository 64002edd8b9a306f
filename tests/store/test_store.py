"""The same tests on a SQLite file and on a real PostgreSQL."""

from contextlib import closing

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from headway.controller.store import copying, pruning, schema
from headway.controller.store.database import StoreFailed
from headway.controller.store.locations import open_database
from headway.controller.store.store import Batch, Store
from headway.model.errors import Refused
from headway.model.jobs import DEFAULT_PROGRAM, Job, Shape, State, Step
from headway.protocol.requests import Selector

DAY = 86400
ODD = "'; DROP TABLE jobs; -- %s :name \\ é 🙂"


@pytest.fixture(params=["sqlite", "postgresql"])
def location(request, tmp_path):
    return str(tmp_path / "a.db") if request.param == "sqlite" else request.getfixturevalue("url")


@pytest.fixture
def store(location):
    with closing(open_database(location)) as database:
        yield Store(database)


def job(number, ended_at=None, **fields):
    state = State.PENDING if ended_at is None else State.COMPLETED
    fields = {"user": "ann", "state": state, "ended_at": ended_at, **fields}
    return Job(number, shape=Shape("main"), submitted_at=0.5, **fields)


def step(number, ended_at=None):
    fixed = {"name": "", "command": (), "program": DEFAULT_PROGRAM, "shape": Shape()}
    return Step(1, (), 0.0, ended_at=ended_at, job=number, attempt=1, **fixed)


def contents(database):
    tables = schema.metadata.sorted_tables
    return {t.name: sorted(map(tuple, database.rows(sa.select(t)))) for t in tables}


def full_batch():
    return Batch(
        [job(2**40, name=ODD, command=("a\x01b", ODD)), job(1, 1234567890.123456)],
        [step(2**40), step(1, 5.0)],
        {("counter", ODD): 2**62, ("counter", "gone"): 1},
        {"digest": (True, bytes(range(256)))},
        {"ann/1": b'{"ids":[1]}'},
    )


def test_a_commit_waits_for_the_disk(tmp_path):
    with closing(open_database(str(tmp_path / "a.db"))) as database:
        Store(database).commit(full_batch(), 1.0)
        assert database.rows(sa.text("PRAGMA synchronous")) == [(2,)]  # FULL


def test_what_is_committed_comes_back_on_another_connection(store, location):
    store.commit(full_batch(), 1.0)
    store.commit(Batch(records={("counter", "gone"): None}), 2.0)

    with closing(open_database(location)) as database:
        again = Store(database)
        (live,) = again.live_jobs()
        assert (live.id, live.name, live.command) == (2**40, ODD, ("a\x01b", ODD))
        assert again.job(1).ended_at == 1234567890.123456 and again.job(3) is None
        assert [each.job for each in again.live_steps()] == [2**40]
        assert again.step(1, 1, 1).ended_at == 5.0
        assert again.records("counter", int) == {ODD: 2**62}
        assert (again.blob("digest"), again.blob("other")) == (bytes(range(256)), None)
        assert (again.reply("ann/1"), again.reply("bob/1")) == (b'{"ids":[1]}', None)


def test_a_commit_that_fails_halfway_leaves_nothing(store):
    with pytest.raises(StoreFailed):
        store.commit(Batch([job(1)], blobs={"digest": (False, None)}), 1.0)

    store.commit(Batch([job(2)]), 2.0)
    assert [each.id for each in store.live_jobs()] == [2]


def test_listings_select_and_go_on_from_a_cursor(store):
    tasks = [job(6, 30.0, array_id=5, index=2), job(7, array_id=5, index=1)]
    others = [job(1, 10.0), job(2, 20.0, user="bob"), job(3, name=ODD), job(4, user="bob"), job(5)]
    store.commit(Batch(others + tasks), 1.0)

    def page(ids=None, since=None, tasks=False, cursor=None, newest=False, limit=9, **select):
        found = store.page(Selector(**select), ids, since, tasks, cursor, newest, limit)
        return [each.id for each in found]

    assert page() == [3, 4, 5]
    assert page(since=15) == [2, 3, 4, 5]
    assert page(since=0, tasks=True, cursor=2, limit=4) == [3, 4, 5, 6]
    assert page(since=0, cursor=4, newest=True, limit=2) == [3, 2]
    assert page(since=0, users=("bob",)) == [2, 4]
    assert page(since=0, states=(State.COMPLETED,)) == [1, 2]
    assert page(names=(ODD,)) == [3]
    assert page(ids=[1, 5], tasks=True) == [1, 5, 6, 7]
    assert [each.id for each in store.tasks(5, 0, 2**31, 9)] == [7, 6]


def test_pruning_forgets_only_what_is_past_its_time(store):
    now, keep = 100.0 * DAY, 30 * DAY
    old, recent = now - keep - DAY, now - keep + DAY
    many = [job(number, old) for number in range(100, 1150)]
    arrays = [job(3), job(4, old, array_id=3, index=0), job(5, old), job(6, old, array_id=5)]
    jobs = [job(1, old), job(2, recent), *arrays, *many]
    ancient = {"old script": (False, b""), "in use": (True, b"")}
    store.commit(Batch(jobs, [step(1, old), step(2, recent)], {}, ancient, {"old": b"1"}), old)
    last_week = {"script": (False, b""), "old environment": (True, b"")}
    store.commit(Batch(blobs=last_week), now - 8 * DAY)
    store.commit(Batch(blobs={"environment": (True, b"")}, replies={"new": b"1"}), now - 60)

    list(pruning.prune(store, {"in use"}, keep, now))

    left = {name: [row[0] for row in rows] for name, rows in contents(store.database).items()}
    assert left == {
        **{name: [] for name in left if name.startswith(("index_", "samples"))},
        "jobs": [2, 3, 4],
        "steps": [2],
        "blobs": ["environment", "in use", "script"],
        "replies": ["new"],
        "records": [],
        "audit": [],
        "totals": [],
        "calls": [],
        "results": [],
    }


def test_the_migrations_make_the_schema(store):
    def is_ours(name, kind, _):
        return kind != "table" or name not in ("leadership", "controllers")

    options = {"include_name": is_ours, "compare_type": True}
    context = MigrationContext.configure(store.database._connection, opts=options)
    assert compare_metadata(context, schema.metadata) == []
    assert context.get_current_revision() == schema.REVISION


def test_a_store_of_a_later_release_is_left_alone(store, location):
    store.database.execute(sa.text("UPDATE alembic_version SET version_num = '999'"))
    with pytest.raises(StoreFailed, match=r"has format 999, which is newer.*Upgrade Headway"):
        open_database(location)


def test_a_damaged_record_is_named_as_damage(store):
    store.commit(Batch([job(1)]), 1.0)
    store.database.execute(schema.jobs.update().values(record='{"id": 1, "us'))
    with pytest.raises(StoreFailed, match=r"is damaged: .*Restore a backup"):
        list(store.live_jobs())


def test_a_copy_there_and_back_is_whole_and_needs_an_empty_store(store, tmp_path):
    store.commit(full_batch(), 1.0)
    store.commit(Batch([job(number) for number in range(2, 2100)]), 1.0)
    before = contents(store.database)

    with closing(open_database(str(tmp_path / "copy.db"))) as copy:
        with copy.transaction():
            copying.copy_tables(store.database, copy)
        with pytest.raises(Refused, match="already holds a cluster"):
            copying.copy_tables(copy, store.database)
        with store.database.transaction():
            for table in schema.metadata.sorted_tables:
                store.database.execute(table.delete())
            copying.copy_tables(copy, store.database)

    assert contents(store.database) == before
