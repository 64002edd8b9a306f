"""Real daemons on machines whose cables are cut, or which are killed or frozen."""

import contextlib
import os
import signal
import time

import pytest

from headway.cluster.nodes.leases import lease_margin
from tests.faults.machines import needs_namespaces
from tests.harness import GATE, eventually, is_alive, kill, until

pytestmark = needs_namespaces

LEASE = 5
SHORT_LEASE = f'[cluster]\nnode_timeout = "2s"\nlease = "{LEASE}s"\n'
LONG_LEASE = '[cluster]\nnode_timeout = "2s"\nlease = "10m"\n'

# Each attempt notes whether the one before it is still there, and ignores the polite signal.
WITNESS = """trap '' TERM
if [ -e pid ] && kill -0 $(cat pid) 2>/dev/null; then other=alive; else other=gone; fi
echo $$ > pid
echo "$HEADWAY_ATTEMPT $other" >> attempts"""


@contextlib.contextmanager
def frozen(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


@contextlib.contextmanager
def cut_off(room):
    room.cut("a")
    yield
    room.mend("a")


@contextlib.contextmanager
def agent_frozen(room):
    with frozen(room.agent_pid("a")):
        yield


@contextlib.contextmanager
def agent_killed(room):
    kill(room.agent_pid("a"))
    yield
    room.sites["a"].up()


def outlast_the_lease():
    """Nothing is awaited here: the point is that nothing happens."""
    time.sleep(LEASE + lease_margin(LEASE) + 1)


@pytest.mark.parametrize("silence", [cut_off, agent_frozen, agent_killed])
def test_beyond_the_lease_the_first_attempt_is_dead_before_the_second_starts(room, silence):
    site = room.up(SHORT_LEASE)
    room.join("a")
    job = site.running(before=WITNESS)
    room.join("b")

    with silence(room):
        eventually(lambda: site.read("attempts"), "1 gone\n2 gone\n")
        assert room.node("a")["state"] == "unreachable"
    eventually(lambda: room.node("a")["state"], "up")
    site.open_gate()

    assert job.wait().state == "completed"
    first, second = site.wire.ask("show", job=str(job.id), raw=True)["record"]["attempts"]
    assert (first["slices"][0]["node"], first["outcome"]["cause"]) == ("a", "node-lost")
    assert "lease" in first["outcome"]["message"]
    assert (second["slices"][0]["node"], second["outcome"]["state"]) == ("b", "completed")
    assert [node.free_cpus for node in site.api.nodes()] == [2, 2]


def test_a_lease_never_kills_a_job_that_may_not_be_rerun(room):
    site = room.up(SHORT_LEASE)
    room.join("a")
    precious = site.running(before="echo $$ > precious", after="exit 3", no_rerun=True)
    ordinary = site.running()

    with cut_off(room):
        eventually(lambda: ordinary.info().state, "pending")
        assert is_alive(site.read("precious"))
        assert precious.info().state == "running"
        assert room.node("a")["free_cpus"] == 1
        site.open_gate()
        until(lambda: not is_alive(site.read("precious")))

    ended = precious.wait()
    assert (ended.exit_code, ended.attempt) == (3, 1)
    assert ordinary.wait().attempt == 2


@pytest.mark.parametrize("silence", [cut_off, agent_frozen])
def test_within_the_lease_nothing_is_lost_and_a_cancellation_is_made_up(room, silence):
    site = room.up(LONG_LEASE)
    room.join("a")
    kept = site.running(after="exit 3")
    doomed = site.running(before="echo $$ > doomed")

    with silence(room):
        eventually(lambda: room.node("a")["state"], "unreachable")
        doomed.cancel()
        assert room.node("a")["free_cpus"] == 0
        assert is_alive(site.read("doomed"))

    assert doomed.wait().state == "cancelled"
    assert not is_alive(site.read("doomed"))
    site.open_gate()
    ended = kept.wait()
    assert (ended.exit_code, ended.attempt) == (3, 1)


def test_a_planned_stop_costs_no_job_however_long_it_lasts(room):
    site = room.up(SHORT_LEASE)
    room.join("a")
    job = site.running(before=WITNESS, after="exit 3")

    assert "Could not reach" not in site.run("down").stderr
    outlast_the_lease()
    assert is_alive(site.read("pid"))
    site.up()
    site.open_gate()

    ended = job.wait()
    assert (ended.exit_code, ended.attempt, site.read("attempts")) == (3, 1, "1 gone\n")


def test_a_controller_frozen_beyond_the_lease_reruns_what_the_lease_killed(room):
    site = room.up(SHORT_LEASE)
    room.join("a")
    job = site.running(before=WITNESS)

    with frozen(site.controller_pid()):
        until(lambda: not is_alive(site.read("pid")))
    eventually(lambda: site.read("attempts"), "1 gone\n2 gone\n")
    site.open_gate()

    assert job.wait().state == "completed"


def test_a_job_on_two_nodes_starts_again_only_when_it_is_gone_from_both(room):
    site = room.up(SHORT_LEASE)
    room.join("a", "b")
    earlier = "$(cat pids.$((HEADWAY_ATTEMPT - 1)) 2>/dev/null)"
    note = f"for p in {earlier}; do kill -0 $p && echo $p; done"
    job = site.sh(
        f"trap '' TERM; ({note}) >> survivors; echo $$ >> pids.$HEADWAY_ATTEMPT; {GATE}",
        procs=2,
        nodes=2,
    )
    eventually(lambda: len(site.read("pids.1").split()), 2)
    room.join("c")

    with cut_off(room):
        eventually(lambda: len(site.read("pids.2").split()), 2)
    site.open_gate()

    assert (job.wait().state, site.read("survivors")) == ("completed", "")
