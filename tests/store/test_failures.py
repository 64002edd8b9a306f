"""What goes wrong with each kind of store, and what the user is told."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from headway.controller.store import database as databases
from headway.controller.store import locations
from headway.controller.store.database import Database, StoreFailed
from headway.controller.store.locations import open_database
from headway.controller.store.store import Batch, Store
from headway.model.errors import HeadwayError, Refused
from tests.store.server import PASSWORD

ONE = Batch(records={("counter", "job"): 1})
TWO = Batch(records={("counter", "job"): 2})


def test_a_locked_file_is_named_and_works_again_once_it_is_free(tmp_path, monkeypatch):
    monkeypatch.setattr(databases, "_LOCK_WAIT_SECONDS", 0.01)
    with closing(Database(str(tmp_path / "a.db"))) as database:
        with closing(sqlite3.connect(database.name)) as other:
            other.execute("BEGIN IMMEDIATE")
            with pytest.raises(StoreFailed, match=r"a\.db is locked by another program\. Close"):
                Store(database).commit(ONE, 0)
        Store(database).commit(TWO, 0)
        assert Store(database).records("counter", int) == {"job": 2}


@pytest.mark.parametrize(
    "harm",
    [
        pytest.param(lambda data: b"not a database\n" * 99, id="another file"),
        pytest.param(lambda data: data[: len(data) // 2], id="cut short"),
        pytest.param(lambda data: data[:4096] + b"\xff" * (len(data) - 4096), id="overwritten"),
    ],
)
def test_a_damaged_file_is_named_and_left_as_it_is(tmp_path, harm):
    path = tmp_path / "a.db"
    with closing(Database(str(path))) as database:
        Store(database).commit(ONE, 0)
    path.write_bytes(harmed := harm(path.read_bytes()))

    with pytest.raises(StoreFailed, match=r"a\.db is damaged: .* Restore a backup"):
        Store(Database(str(path))).records("counter", int)

    assert path.read_bytes() == harmed


def test_up_passes_on_why_the_controller_cannot_start(new_site):
    site = new_site()
    Path(site.home.store).parent.mkdir(parents=True)
    Path(site.home.store).write_text("not a database\n" * 99)
    assert f"{site.home.store} is damaged: file is not a database. Restore" in site.refusal("up")


def test_a_commit_needs_the_current_epoch(url, postgres):
    with closing(open_database(url)) as database:
        postgres.sql(url, "UPDATE leadership SET epoch = 7")
        database.epoch = 7
        Store(database).commit(ONE, 0)

        postgres.sql(url, "UPDATE leadership SET epoch = 8")

        with pytest.raises(StoreFailed, match="does not lead"):
            Store(database).commit(TWO, 0)
        assert Store(database).records("counter", int) == {"job": 1}


def test_a_leader_that_froze_in_a_transaction_is_replaced_and_cannot_commit(url, new_site):
    from headway.controller.failover.leadership import Leadership
    from headway.controller.store.schema import records

    home = new_site().home
    Path(home.controller).mkdir(parents=True)
    Path(home.controller, "lock").touch()
    with closing(open_database(url)) as frozen:
        frozen.epoch = 0
        successor = Leadership(open_database(url), home, "tcp://127.0.0.1:1")

        with pytest.raises(StoreFailed), frozen.transaction():
            frozen.upsert(records, [("counter", "job", "1")])
            successor.start()

        assert successor.epoch() == 1
        successor.resign()
        assert Store(frozen).records("counter", int) == {}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda url: url.replace(PASSWORD, PASSWORD + "x"), "password authentication failed"),
        (lambda url: url + "x", "does not exist"),
        (lambda url: url + "?sslmode=never", "sslmode"),
        (lambda url: url + "?colour=red", "malformed"),
        (lambda url: url.replace(PASSWORD, f"a@{PASSWORD}"), "%40 for @"),
        (lambda url: url.replace(PASSWORD, f"{PASSWORD}/a"), "%2F for /"),
        (lambda url: url.replace(PASSWORD, f"{PASSWORD}%zz"), "malformed"),
    ],
)
def test_a_bad_url_is_explained_without_its_password(url, change, message):
    with pytest.raises(HeadwayError, match=message) as caught:
        open_database(change(url))
    assert PASSWORD not in str(caught.value)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr(locations, "find_spec", lambda name: None)
    with pytest.raises(Refused, match=r"pip install 'headway\[postgres\]'"):
        open_database("postgresql:///cluster")
