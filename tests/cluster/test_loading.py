"""A restart that finds a long queue, and jobs that depend on many others."""

import msgspec
import pytest

from headway.controller import loading
from headway.controller.context import Caller
from headway.controller.transport import tickets
from headway.model.jobs import Dependency, Shape
from headway.protocol import frames
from headway.protocol import requests as r


@pytest.fixture
def slow(desk, monkeypatch):
    desk.add_node("n1", 2)
    monkeypatch.setattr(loading, "AT_ONCE", 1)
    monkeypatch.setattr(loading, "IN_A_TURN", 1)
    return desk


def loaded(desk):
    for _ in range(200):
        if desk.engine.state.loader.is_done:
            return desk
        desk.turn()
    raise AssertionError("it never finishes loading")


def backlog(desk, count=30):
    """Fill the node, and queue that many more."""
    running = [desk.submit() for _ in range(desk.cluster.nodes["n1"].hardware.cpus)]
    return running, [desk.submit() for _ in range(count)]


def test_ends_and_submissions_are_taken_while_loading_and_the_order_holds(slow):
    running, waiting = backlog(slow)
    urgent = slow.submit(priority=5)
    slow.restart()
    slow.end(running[0])
    late = slow.submit()
    assert not slow.engine.state.loader.is_done
    assert slow.store.job(running[0]).state == "completed" and slow.store.job(late)
    assert slow.ask(r.Status())["pending"] == 32
    assert slow.states(waiting[0], urgent, late) == ["pending"] * 3
    assert loaded(slow).states(waiting[0], urgent, late) == ["pending", "running", "pending"]


def test_loading_leaves_the_cpu_to_returning_nodes_for_a_while(slow):
    backlog(slow)
    slow.restart()
    assert slow.engine.next_deadline() == 0
    slow.cluster.nodes["n1"].reachable = False
    assert 0 < slow.engine.next_deadline() < 1
    slow.cluster.steady = 5
    assert slow.engine.next_deadline() == 5


def test_jobs_that_have_yet_to_be_loaded_count_towards_their_users_limit(slow):
    slow.ask(r.ApplyConfig("cluster.max_jobs_per_user = 32"))
    backlog(slow)
    slow.restart()
    replies, asked = [], r.Submit((r.Submission("job", ("true",)),))
    header = msgspec.json.encode({"version": frames.VERSION, "seq": 1, "request": asked})
    slow.engine.ask(tickets.decode(Caller("root"), header, lambda text, _: replies.append(text)))
    loaded(slow).turn()
    assert msgspec.json.decode(replies[0])["error"]["code"] == "too-many-jobs"


@pytest.mark.parametrize("crashes", [False, True])
@pytest.mark.parametrize(("code", "state"), [(0, "running"), (1, "cancelled")])
def test_a_job_learns_of_an_end_that_came_before_it_was_loaded(slow, crashes, code, state):
    running, _ = backlog(slow)
    dependent = slow.submit(Dependency("ok", running[0]), priority=1)
    slow.restart()
    slow.end(running[0], code)
    assert dependent not in slow.cluster.jobs
    if crashes:
        slow.restart()
    assert loaded(slow).states(dependent) == [state]


def test_a_singleton_waits_for_a_namesake_that_has_yet_to_be_loaded(slow):
    held = [slow.submit(held=True) for _ in range(20)]
    slow.restart()
    singleton = slow.submit(Dependency("alone"))
    assert loaded(slow).job(singleton).after == (Dependency("alone", held[-1]),)
    slow.act(r.Cancel, *held[1:])
    assert slow.job(singleton).after == (Dependency("alone", held[0]),)
    slow.act(r.Cancel, held[0])
    assert slow.states(singleton) == ["running"]


def hold_all(slow):
    """Gives the list in which the reply will be."""
    replies, request = [], r.Hold(r.Selector(states=("pending",)))
    header = msgspec.json.encode({"version": frames.VERSION, "seq": 1, "request": request})
    slow.engine.ask(tickets.decode(Caller("root"), header, lambda text, _: replies.append(text)))
    slow.turn()
    assert not replies
    return replies


def test_a_request_that_has_waited_long_is_told_why(slow):
    backlog(slow)
    slow.restart()
    replies = hold_all(slow)
    slow.engine.turn(slow.now, 101.0)
    assert "jobs left to load" in msgspec.json.decode(replies[0])["error"]["message"]


def test_a_request_for_all_jobs_waits_for_them(slow):
    _, waiting = backlog(slow)
    slow.restart()
    replies = hold_all(slow)
    loaded(slow)
    assert msgspec.json.decode(replies[0])["result"]["count"] == len(waiting)


def test_a_job_that_waits_for_many_is_seldom_written_and_outlasts_a_restart(desk):
    desk.add_node("n1", 2)
    many = [desk.submit(held=True) for _ in range(200)]
    last = desk.submit(*(Dependency("any", each) for each in many))
    records = set()
    for count, each in enumerate(many[:-1], 1):
        desk.act(r.Cancel, each)
        records.add(len(desk.store.job(last).after))
        assert len(desk.ask(r.Show(str(last)))["after"]) == 200 - count
        if count == 60:
            desk.restart()
    assert desk.states(last) == ["pending"] and len(records) < 45
    desk.act(r.Cancel, many[-1])
    assert desk.states(last) == ["running"] and len(desk.job(last).settled) == 200


def test_an_array_that_follows_many_others_learns_after_a_restart_which_have_ended(desk):
    desk.add_node("n1", 2)
    first = desk.submit(array="1")
    many = [desk.submit(held=True) for _ in range(80)]
    after = Dependency("same-index", first), *(Dependency("any", each) for each in many)
    last = desk.submit(*after, array="2")
    desk.end(f"{first}_1")
    desk.restart()
    desk.act(r.Cancel, *many)
    assert desk.states(last) == ["running"]


@pytest.mark.parametrize("terms", [{"seconds": 600}, {"leased": True}])
def test_a_reservation_that_ends_while_loading_takes_all_its_jobs_along(slow, terms):
    number = slow.ask(r.Reserve(1, **terms))["id"]
    jobs = [slow.submit(shape=Shape(reservation=number, time=60), held=True) for _ in range(20)]
    slow.restart()
    for second in range(1000, 1040):
        slow.engine.turn(slow.now + second, second)
    assert not slow.cluster.reservations
    assert slow.states(*jobs) == ["cancelled"] * 20


@pytest.mark.parametrize(("code", "state"), [(0, "running"), (1, "cancelled")])
def test_a_task_without_a_counterpart_goes_by_the_other_array_as_a_whole(desk, code, state):
    desk.add_node("n1", 2)
    short, long = desk.submit(array="1"), desk.submit(array="2")
    last = desk.submit(Dependency("same-index", short), Dependency("same-index", long), array="2")
    desk.end(f"{long}_2")
    assert desk.states(f"{last}_2") == ["pending"]
    desk.end(f"{short}_1", code)
    assert desk.states(f"{last}_2") == [state]
