"""Two controllers on one PostgreSQL store, each in a home of its own."""

import contextlib
import os
import signal
import threading

from headway.client.wire import Connection
from headway.model.errors import Unreachable
from tests.failover.stream import check_each_ran_once
from tests.harness import eventually, kill, until

QUICK = '[cluster]\nleader_timeout = "3s"\n'


def test_two_controllers(url, postgres, new_site, new_stream):
    """One test, since starting them costs more than all that is done to them."""
    first = new_site().up("--store", url, "--name", "a", "--cpus", 2, config=QUICK)
    second = new_site().up("--store", url, "--nodes", 0)
    second.dir = first.dir
    until(lambda: first.read(first.home.node("a") + "/identity.json").count("tcp://") == 2)
    survivor = first.running()
    # One goes by an agent; the other by a controller, which passes it on while it stands by.
    streams = [new_stream(first), new_stream(second)]

    _a_frozen_leader_is_replaced_and_changes_nothing_when_it_thaws(first, second, streams)
    assert postgres.sql(url, "SELECT key FROM records WHERE value LIKE '%drained%'") == []
    streams[1].stop()
    second.up("--nodes", 1, "--name", "b", "--cpus", 1)
    streams.append(new_stream(second))  # by its agent, now that it has one
    _a_killed_leader_is_replaced_and_comes_back_as_a_standby(second, first, streams[::2])

    first.open_gate()
    check_each_ran_once(first, streams, [survivor])
    (first.dir / "gate").unlink()
    _a_planned_stop_hands_over_at_once_and_spares_the_other_hosts_jobs(first, second)


def roles(*sites):
    with contextlib.suppress(Unreachable):
        listed = {c["home"]: c["role"] for c in sites[-1].wire.ask("status")["controllers"]}
        return [listed[site.home.path] for site in sites]


def _a_frozen_leader_is_replaced_and_changes_nothing_when_it_thaws(leader, standby, streams):
    assert roles(leader, standby) == ["leader", "standby"]
    streams[1].go_on()
    direct = Connection(leader.home, patience=0)
    direct.via = leader.home.controller
    epoch, outcome = direct.ask("status")["epoch"], []

    def drain():
        try:
            outcome.append(direct.ask("node", action="drain", names=["a"]))
        except Unreachable as error:
            outcome.append(error.code)

    os.kill(leader.controller_pid(), signal.SIGSTOP)
    try:
        asker = threading.Thread(target=drain)
        asker.start()
        for stream in streams:
            stream.go_on()
    finally:
        os.kill(leader.controller_pid(), signal.SIGCONT)

    asker.join()
    assert outcome == ["not-running"]
    eventually(lambda: roles(leader, standby), ["standby", "leader"])
    direct.close()
    assert standby.wire.ask("status")["epoch"] > epoch


def _a_killed_leader_is_replaced_and_comes_back_as_a_standby(leader, standby, streams):
    streams[1].go_on()

    kill(leader.controller_pid())

    for stream in streams:
        stream.go_on()
    eventually(lambda: roles(leader, standby), ["away", "leader"])
    leader.up()
    assert leader.json("status")["controller"]["role"] == "standby"


def _a_planned_stop_hands_over_at_once_and_spares_the_other_hosts_jobs(leader, standby):
    leader.configure('[cluster]\nleader_timeout = "1h"')
    jobs = [leader.running(on="a"), leader.running(on="b1")]

    leader.out("down", "--cancel")

    eventually(lambda: roles(leader, standby), ["away", "leader"])
    assert [standby.api.job(job.id).info().state for job in jobs] == ["cancelled", "running"]
