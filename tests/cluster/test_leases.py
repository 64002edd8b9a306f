"""When a silent node's jobs may be given to another."""

import pytest

from headway.cluster import drive
from headway.cluster.nodes import leases
from headway.model.jobs import Rules
from headway.protocol import link
from tests.cluster.rig import Rig, with_lease


@pytest.fixture
def rig():
    return Rig()


def beat(rig, held):
    rig.say("a", link.Heartbeat(rig.cluster.steady, held))
    return rig.told("a", link.Renewed)[-1].lease


def test_a_job_is_requeued_only_a_margin_after_the_lease(rig):
    job, precious = rig.submit(on=("a",)), rig.submit(Rules(rerun=False), on=("a",))
    rig.turn(103.4)
    assert (job.state, rig.cluster.nodes["a"].reachable) == ("running", False)
    rig.turn(0.7)
    assert (job.state, job.attempts[0].outcome.cause) == ("pending", "node-lost")
    assert precious.state == "running"


def test_a_shorter_lease_counts_once_the_node_has_confirmed_it(rig):
    drive.configure(rig.cluster, with_lease(10))
    assert (beat(rig, 100), rig.cluster.nodes["a"].lease) == (10, 100)
    assert (beat(rig, 10), rig.cluster.nodes["a"].lease) == (10, 10)


def test_a_longer_lease_that_is_on_its_way_outlives_a_change_back(rig):
    job = rig.submit(on=("a",))
    drive.configure(rig.cluster, with_lease(1000))
    assert beat(rig, 100) == 1000
    drive.configure(rig.cluster, with_lease(100))
    assert beat(rig, 100) == 100  # this crossed the first renewal, and the second may be lost
    rig.turn(500)
    assert job.state == "running"

    beat(rig, 1000)
    beat(rig, 100)
    rig.turn(105)
    assert job.state == "pending"


def test_a_restarted_controller_gives_a_full_lease(rig):
    job = rig.submit(on=("a",))
    rig.turn(90)
    rig.restart()
    rig.turn(103)
    assert rig.stored(job).state == "running"
    rig.turn(2)
    assert rig.stored(job).state == "pending"


def test_a_suspended_lease_stays_so_until_the_node_confirms_another(rig):
    job = rig.submit(on=("a",))
    leases.suspend_leases(rig.cluster)
    assert (beat(rig, None), rig.cluster.unsuspended) == (None, {"b"})
    rig.restart()
    rig.hello("a", (job.id, 1, 0))
    rig.turn(10**6)
    assert rig.stored(job).state == "running"
    beat(rig, 100)
    rig.turn(105)
    assert rig.stored(job).state == "pending"


def test_a_planned_stop_also_suspends_a_lease_that_is_not_confirmed_yet(rig):
    leases.suspend_leases(rig.cluster)
    beat(rig, None)
    rig.restart()
    rig.hello("a")
    leases.suspend_leases(rig.cluster)
    rig.turn()
    assert [each.lease for each in rig.told("a", link.Renewed)] == [None]
    beat(rig, 100)
    assert "a" in rig.cluster.unsuspended
    beat(rig, None)
    assert "a" not in rig.cluster.unsuspended
