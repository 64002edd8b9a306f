"""Two controllers on one PostgreSQL store, each in a home of its own with one node."""

import contextlib
import os
import signal
import threading
import time
from collections import Counter

import pytest

import headway
from headway.client.wire import Connection
from headway.model.errors import Unreachable
from tests.harness import eventually, is_alive, kill, until

QUICK = '[cluster]\nleader_timeout = "2s"\n'


@pytest.fixture
def pair(url, new_site):
    def start(config=QUICK, standby_nodes=1):
        first = new_site().up("--store", url, "--name", "a", "--cpus", 2, config=config)
        size = ["--nodes", standby_nodes, "--name", "b", "--cpus", 2]
        second = new_site().up("--store", url, *size)
        second.dir = first.dir
        for site in (first, second):  # every agent has heard of both controllers
            for name in site.home.node_names():
                path = site.home.node(name) + "/identity.json"
                until(lambda path=path: site.read(path).count("tcp://") == 2)  # noqa: B023
        return first, second

    return start


def roles(site):
    with contextlib.suppress(Unreachable):
        return {each["home"]: each["role"] for each in site.wire.ask("status")["controllers"]}


class Stream(threading.Thread):
    """Submits jobs that each write their id once, for as long as it is left to."""

    def __init__(self, site):
        super().__init__(daemon=True)
        self.site, self.ids, self.times, self.errors = site, [], [], []
        self.enough = threading.Event()
        self.start()

    def run(self):
        command = ["sh", "-c", "echo $HEADWAY_JOB_ID >> ran"]
        with headway.connect(self.site.home.path) as api:
            while not self.enough.wait(0.03):
                try:
                    self.ids.append(api.submit(command, chdir=self.site.dir, output="/dev/null").id)
                    self.times.append(time.monotonic())
                except headway.HeadwayError as error:
                    self.errors.append(error)

    def go_on(self, count=10):
        goal = len(self.ids) + count
        until(lambda: len(self.ids) >= goal or self.errors)


def check_each_ran_once(site, streams, others=()):
    for stream in streams:
        stream.enough.set()
        stream.join()
        assert stream.errors == []
    acknowledged = Counter(number for stream in streams for number in stream.ids)
    eventually(lambda: list(site.wire.pages()), [])
    known = list(site.wire.pages(ended_since=0))
    assert {(job["state"], job["attempt"]) for job in known} == {("completed", 1)}
    assert Counter(job["id"] for job in known) == acknowledged + Counter(j.id for j in others)
    assert Counter(map(int, site.read("ran").split())) == acknowledged


def test_a_killed_leader_is_replaced_and_comes_back_as_a_standby(pair):
    first, second = pair()
    assert roles(second) == {first.home.path: "leader", second.home.path: "standby"}
    survivor = first.running(on="a")
    streams = [Stream(first), Stream(second)]
    streams[0].go_on()

    kill(first.controller_pid())

    for stream in streams:
        stream.go_on()
    eventually(lambda: roles(first), {first.home.path: "away", second.home.path: "leader"})
    first.up()
    assert first.json("status")["controller"]["role"] == "standby"
    assert f"{second.home.path} at tcp://" in first.out("status").partition("Leader")[2]
    first.open_gate()
    check_each_ran_once(second, streams, [survivor])


def test_a_frozen_leader_is_replaced_and_changes_nothing_when_it_thaws(pair, postgres, url):
    first, second = pair()
    streams = [Stream(first), Stream(second)]
    streams[0].go_on()
    direct = Connection(first.home, patience=0)
    direct.via = first.home.controller
    epoch = direct.ask("status")["epoch"]
    outcome = []

    def drain():
        try:
            outcome.append(direct.ask("node", action="drain", names=["a"]))
        except Unreachable as error:
            outcome.append(error.code)

    os.kill(first.controller_pid(), signal.SIGSTOP)
    try:
        asker = threading.Thread(target=drain)
        asker.start()
        for stream in streams:
            stream.go_on()
    finally:
        os.kill(first.controller_pid(), signal.SIGCONT)

    asker.join()
    assert outcome == ["not-running"]
    eventually(lambda: roles(second), {first.home.path: "standby", second.home.path: "leader"})
    streams[0].go_on()
    check_each_ran_once(second, streams)
    assert postgres.sql(url, "SELECT epoch FROM leadership") == [(epoch + 1,)]
    assert postgres.sql(url, "SELECT key FROM records WHERE value LIKE '%drained%'") == []


@pytest.mark.parametrize("outlasts_the_lease", [False, True])
def test_a_crash_of_postgresql_loses_nothing(url, postgres, new_site, outlasts_the_lease):
    config = QUICK if outlasts_the_lease else '[cluster]\nleader_timeout = "1m"'
    site = new_site().up("--store", url, "--cpus", 2, config=config)
    survivor, pid = site.running(), site.controller_pid()
    stream = Stream(site)
    stream.go_on()

    postgres.crash()
    if outlasts_the_lease:
        until(lambda: "has lapsed" in site.logs())
    postgres.start()

    stream.go_on()
    site.open_gate()
    check_each_ran_once(site, [stream], [survivor])
    assert site.controller_pid() == pid


def test_a_planned_stop_hands_over_at_once_and_a_bare_standby_passes_requests_on(pair):
    first, second = pair('[cluster]\nleader_timeout = "1h"', standby_nodes=0)
    assert second.out("run", "--", "sh", "-c", "echo $HEADWAY_NODE") == "a\n"

    os.kill(first.controller_pid(), signal.SIGTERM)

    eventually(lambda: roles(second), {first.home.path: "away", second.home.path: "leader"})
    assert first.out("run", "--", "echo", "still here") == "still here\n"


def test_down_on_a_standby_leaves_the_leader_and_its_jobs_alone(pair):
    first, second = pair()
    theirs, ours = first.running(on="a"), first.running(on="b1")

    second.out("down", "--cancel")

    assert roles(first) == {first.home.path: "leader", second.home.path: "away"}
    states = [first.wire.ask("show", job=str(job.id))["state"] for job in (theirs, ours)]
    assert states == ["running", "cancelled"]


def test_a_leader_without_the_store_renews_no_lease_even_of_its_own_node(url, postgres, new_site):
    config = QUICK + 'node_timeout = "3s"\nlease = "3s"'
    site = new_site().up("--store", url, config=config)
    job = site.running(before="echo $$ >> pids")

    postgres.crash()
    until(lambda: not is_alive(site.read("pids").split()[0]))
    postgres.start()

    site.open_gate()
    assert job.wait().exit_code == 0
    assert len(site.read("pids").split()) == 2
