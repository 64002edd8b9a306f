"""How attempts end, what follows them, and how a node that comes back is put right."""

import pytest

from headway.cluster.jobs import actions, attempts
from headway.cluster.nodes import service, shrinking
from headway.model.errors import Invalid
from headway.model.jobs import Dependency, Outcome, Rules, State
from headway.protocol import link
from tests.cluster.rig import Rig

CANCELLED = Outcome(State.CANCELLED, "cancelled", "Not needed.", "ann")


@pytest.fixture
def rig():
    return Rig()


@pytest.mark.parametrize(
    ("rules", "ends", "state"),
    [
        (Rules(retries=1), [("exit", 0)], "completed"),
        (Rules(retries=1), [("exit", 3), ("exit", 3)], "failed"),
        (Rules(retries=1), [("lost", None), ("timeout", 143), ("timeout", 143)], "timeout"),
        (Rules(requeue_on_timeout=True), [("timeout", 143)] * 3 + [("exit", 1)], "failed"),
        (Rules(rerun=False), [("lost", None)], "node_failed"),
        (Rules(rerun=False), [("node-fault", None), ("exit", 0)], "completed"),
        (Rules(attached=True), [("lease", 137)], "node_failed"),
        (Rules(), [("lost", None)] * (attempts.MOST_NODE_FAILURES + 1), "node_failed"),
    ],
)
def test_what_is_run_again(rig, rules, ends, state):
    job = rig.submit(rules)
    for how, code in ends:
        assert job.state == "running"
        rig.end(job, how, code)
    assert (job.state, len(job.attempts)) == (state, len(ends))


def test_a_repeated_end_does_not_touch_the_next_attempt(rig):
    job = rig.submit(Rules(retries=1), on=("a",))
    for _ in range(2):
        rig.say("a", link.Ended((job.id, 1, 0), exit_code=3))
        assert (job.state, len(job.attempts)) == ("running", 2)


def test_a_launch_that_never_began_leaves_no_attempt_but_uses_up_its_number(rig):
    job = rig.submit(on=("a",))
    rig.end(job, "unused", None)
    (launch,) = rig.told("a", link.Launch)
    assert (launch.part, launch.ordinal, len(job.attempts)) == ((job.id, 2, 0), 1, 1)


def test_the_reason_for_cancelling_an_array_survives_a_restart(rig):
    array = rig.submit(array="1-2")
    actions.cancel(rig.cluster, array, CANCELLED)
    rig.turn()
    rig.restart()
    for task in actions.tasks_of(rig.cluster, array):
        rig.end(task, "stopped", 143)
    assert rig.stored(array).outcome == CANCELLED


def test_a_failure_cancels_a_long_chain_of_dependents(rig):
    first = last = rig.submit()
    for _ in range(50):
        last = rig.submit(after=(Dependency("ok", last.id),))
    cleanup = rig.submit(after=(Dependency("any", last.id),))
    rig.end(first, code=1)
    assert (last.outcome.cause, cleanup.state) == ("dependency", "running")


def test_hello_brings_missed_launches_and_ends_what_is_unknown(rig):
    job = rig.submit(on=("a",))
    rig.hello("a", (99, 1, 0))
    assert [each.part for each in rig.told("a", link.Launch)] == [(job.id, 1, 0)]
    assert rig.told("a", link.Stop) == [link.Stop((99, 1, 0), grace=0)]


def test_after_a_reboot_what_is_missing_is_lost(rig):
    job = rig.submit(Rules(rerun=False), on=("a",))
    rig.hello("a", incarnation="second")
    assert (job.state, rig.told("a", link.Launch)) == ("node_failed", [])


def test_a_node_taken_down_keeps_its_booking_until_it_reports_or_is_forced(rig):
    job, node = rig.submit(Rules(rerun=False), on=("a",)), rig.cluster.nodes["a"]
    service.take_down(rig.cluster, node, "", "root", force=False)
    rig.turn(10**6)
    assert (job.state, rig.cluster.scheduler.free("a")["cpus"]) == ("running", 1)
    service.take_down(rig.cluster, node, "", "root", force=True)
    assert (job.state, rig.cluster.scheduler.free("a")["cpus"]) == ("node_failed", 2)


def test_a_job_holds_all_its_nodes_until_the_last_has_reported(rig):
    job = rig.submit(nodes=2, procs=2)
    rig.end(job, code=3, on="a")
    assert [each.part for each in rig.told("b", link.Stop)] == [(job.id, 1, 0)]
    assert rig.cluster.scheduler.free("a")["cpus"] == 1
    rig.end(job, "stopped", 143, on="b")
    assert (job.state, job.attempts[0].exit_code) == ("failed", 3)


@pytest.mark.parametrize("first", ["a", "b"])
def test_a_node_that_missed_the_last_barrier_passes_it_when_the_other_has_ended(rig, first):
    part = (rig.submit(nodes=2, procs=2).id, 1, 0)
    rig.restart()
    news = {"a": link.Ended(part, exit_code=0), "b": link.Fence(part, 1)}
    for name in sorted(news, key=lambda name: name != first):
        rig.hello(name, part, then=[news[name]])
    assert rig.told("b", link.Fenced) == [link.Fenced(part, 1)]


def test_a_barrier_goes_with_an_attempt_that_has_shrunk_and_then_never_began(rig):
    job = rig.submit(runs="once", nodes=2, procs=2)
    part, (main, other) = (job.id, 1, 0), job.attempts[-1].live
    rig.say(other, link.Fence(part, 0))
    shrinking.begin(rig.cluster, job, [other])
    rig.say(other, link.Ended(part, "stopped"))
    assert rig.cluster.barriers
    rig.say(main, link.Ended(part, "unused"))
    assert not rig.cluster.barriers


@pytest.mark.parametrize(
    ("shape", "words"),
    [
        ({"procs": 0}, "processes is 0, but must be from 1"),
        ({"nodes": 100_001}, "nodes is 100,001, but must be from 1 to 100,000"),
        ({"time": float("nan")}, "time limit"),
        ({"require": ("rack=a",) * 257}, "requirements is 257"),
    ],
)
def test_a_number_out_of_range_is_refused(rig, shape, words):
    with pytest.raises(Invalid, match=words):
        rig.submit(**shape)
