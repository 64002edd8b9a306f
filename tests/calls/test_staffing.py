"""The controller's side of executors, with the test as the workers."""

import pytest

from headway.controller.store.copying import copy_tables
from headway.controller.store.locations import open_database
from headway.controller.store.store import Store
from headway.protocol import requests as r
from headway.protocol.calls import Call, Collect, Discard, ListExecutors, Work
from tests.site.office import DAY, HOUR, job


def open_pool(office, calls, most=1, **shape):
    number = office.ask(r.OpenPool(job(**shape).jobs[0], most, 0), "ann")["executor"]
    office.ask(Call(number, 0, b"f", (b"a",) * calls), "ann")
    return number


def workers(office):
    return office.ask(ListExecutors())["executors"][-1]["workers"]


def work(office, worker, serial, done=()):
    results = tuple((number, "value", b"r") for number in done)
    return [each[0] for each in office.ask(Work(worker, 1, serial, results), "ann")["calls"]]


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_a_repeated_or_stale_request_changes_nothing_even_after_a_restart(office, kind, request):
    number = open_pool(office, 3)
    (worker,) = workers(office)
    assert work(office, worker, 1) == [0]
    if kind == "postgresql":
        database = open_database(request.getfixturevalue("url"))
        request.addfinalizer(database.close)
        with database.transaction():
            copy_tables(office.store.database, database)
        office.store = Store(database)
    office.restart()
    assert work(office, worker, 1) == [0]
    assert work(office, worker, 2, [0, 2]) == work(office, worker, 2, [0, 2]) == [1]
    assert work(office, worker, 1) == []
    office.ask(Call(number, 0, b"g", (b"b",), {0: (0, 1)}), "ann")
    office.restart()
    assert (work(office, worker, 3, [1]), work(office, worker, 4, [2])) == ([2], [3])
    assert [each[0] for each in office.ask(Collect(number), "ann")["results"]] == [0, 1, 2]


def test_only_its_user_gets_an_executors_pickles(office):
    number = open_pool(office, 1)
    for asked in (Collect(number), Call(number, 0, b"f", (b"a",))):
        assert "unknown-executor" in office.refusal(asked, "root")
    assert "not-owner" in office.refusal(Work(workers(office)[0], 1, 1), "root")
    assert "unknown-executor" in office.refusal(Discard(number), "bob")
    assert office.ask(ListExecutors(), "bob") == {"executors": []}


def test_a_busy_worker_makes_way_for_others_and_is_charged_like_any_job(office):
    project = '[projects.a]\nmembers = ["ann"]\nbudget = { cpu_hours = 40 }'
    office.configure(f'[sharing]\norder = "fifo"\n{project}')
    open_pool(office, 9, cpus=4, time=9 * HOUR)
    (first,) = workers(office)
    work(office, first, 1)
    office.turn(90)
    assert work(office, first, 2, [0]) == [1]
    other = office.run("bob", cpus=4, time=HOUR)
    assert work(office, first, 3, [1]) == []
    office.finish(first)
    assert office.states(other, *workers(office)) == ["running", "pending"]
    assert office.balance("a")[0] == 0.1


def test_workers_keep_to_limits_and_few_wait(office):
    office.configure("[users.ann]\nmax_running = 3")
    open_pool(office, 100, most=50)
    for _ in range(3):
        for worker in workers(office):
            if office.states(worker) == ["running"]:
                work(office, worker, 1)
    assert sorted(office.states(*workers(office))) == ["pending"] * 3 + ["running"] * 3


def test_calls_count_against_the_store_and_are_forgotten_a_week_after_their_last_use(office):
    office.configure('[cluster]\nmax_stored_per_user = "1M"')
    number = open_pool(office, 1)
    assert "too-much-stored" in office.refusal(Call(number, 0, bytes(1 << 20), (b"",)), "ann")
    (worker,) = workers(office)
    work(office, worker, 1)
    office.ask(Work(worker, 1, 2, ((0, "value", bytes(1 << 20)),)), "ann")
    assert office.ask(Collect(number), "ann")["results"][0][1] == "lost"
    for days, kept in ((6, 1), (2, 0)):
        office.turn(days * DAY)
        office.restart()
        assert len(office.ask(ListExecutors())["executors"]) == kept
