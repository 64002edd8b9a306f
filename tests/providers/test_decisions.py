"""When the controller borrows and gives back, on a clock of our own and with no processes."""

from contextlib import closing

import pytest

from headway.cluster import drive, invariants
from headway.cluster.jobs import submission
from headway.cluster.nodes import membership, reports
from headway.controller.main import open_store
from headway.controller.state import PersistentState
from headway.model import config
from headway.model.errors import Invalid, Refused
from headway.model.jobs import Need, Shape, State
from headway.model.nodes import Hardware, Node
from headway.protocol import link
from headway.protocol.autoscale import News, Provide
from headway.protocol.home import Home
from headway.protocol.requests import Submission

LENT = '[providers.p]\ntype = "slurm"\nmax = 4\ncpus = 4\nmemory = "8G"\ntime = "1h"\n'


class Rig:
    def __init__(self, store):
        self.store, self.now, self.pilots, self.silent = store, 1000.0, {}, set()

    def configure(self, text):
        self.load()
        self.state.settings.config = text
        self.state.save_settings()
        drive.configure(self.cluster, config.parse(text))
        self.step()
        return self

    def load(self):
        self.state = PersistentState(self.store, self.now, self.now)
        self.cluster = self.state.cluster
        self.cluster.controllers = ("tcp://127.0.0.1:1",)

    def submit(self, array="", held=False, **shape):
        asked = Submission("x", ("true",), Shape(**shape), array=array, held=held)
        job = submission.prepare(self.cluster, "ann", (), asked, {})
        submission.accept(self.cluster, job, {})
        drive.advance(self.cluster)
        return job

    def step(self, seconds=0.5, *news, **flags):
        """Gives the nodes for which an allocation is asked now."""
        cluster = self.cluster
        self.now = cluster.now = cluster.steady = self.now + seconds
        for node in cluster.nodes.values():
            if node.name not in self.silent:
                if not node.reachable:
                    parts = tuple((job, 1, 0) for job in cluster.on_node[node.name])
                    reports.on_report(cluster, node, link.Hello(0.0, "first", node.hardware, parts))
                reports.on_report(cluster, node, link.Heartbeat(0.0, 3600.0))
        started, self.pilots = [], {}
        for name in dict.fromkeys(["p", *cluster.config.providers]):
            orders = self.state.autoscaler.provide(Provide(name, news, **flags))
            started += [pilot.node for pilot in orders.pilots if pilot.tag in orders.tokens]
            self.pilots |= {pilot.node: pilot for pilot in orders.pilots}
        drive.advance(cluster)
        self.state.commit()
        invariants.check(cluster)
        return started

    def join(self, *names):
        for name in names:
            pilot = self.pilots.get(name)
            hardware = pilot.terms.hardware if pilot else Hardware(4)
            node = Node(name, hardware, key=name, lease=0.0)
            node.provider = pilot.provider if pilot else ""
            membership.add(self.cluster, node)
            self.state.node_keys[name] = name
            hello = link.Hello(0.0, "first", hardware, ends_in=pilot and pilot.terms.lifetime)
            reports.on_report(self.cluster, node, hello)
        drive.advance(self.cluster)
        return self.step()

    def finish(self, job, how="exit"):
        for name in job.attempts[-1].live:
            ended = link.Ended((job.id, job.attempts[-1].number, 0), how, 0)
            reports.on_report(self.cluster, self.cluster.nodes[name], ended)

    def end(self, name, message=""):
        return self.step(0.5, News(self.pilots[name].tag, "1", True, message))

    @property
    def released(self):
        return sorted(name for name, pilot in self.pilots.items() if pilot.released)

    @property
    def view(self):
        return self.state.autoscaler.views()[0]


@pytest.fixture
def rig(tmp_path):
    store, _ = open_store(Home(tmp_path), "ann", False)
    with closing(store.database):
        yield Rig(store)


@pytest.mark.parametrize(
    ("extra", "job", "count"),
    [
        pytest.param("", {}, 1, id="one job"),
        pytest.param("", {"array": "1-9"}, 3, id="by CPUs"),
        pytest.param("", {"array": "1-10000000"}, 4, id="up to the maximum"),
        pytest.param("", {"array": "1-3", "cpus": 3}, 3, id="jobs that cannot share"),
        pytest.param("", {"array": "1-4", "needs": (Need("memory", 4 << 30),)}, 2, id="by memory"),
        pytest.param("", {"nodes": 3, "procs": 3}, 3, id="several nodes"),
        pytest.param("", {"array": "1-99%5"}, 2, id="an array's cap"),
        pytest.param("", {"held": True}, 0, id="held"),
        pytest.param("[users.ann]\nmax_running = 6", {"array": "1-99"}, 2, id="a user's limit"),
        pytest.param("[users.ann]\nmax = {cpus = 4}", {"array": "1-99"}, 1, id="a limit of CPUs"),
        pytest.param(
            "[attributes.seat]\nconsumable = true\ntotal = 5",
            {"array": "1-99", "needs": (Need("seat", 1),)},
            2,
            id="licences",
        ),
    ],
)
def test_it_asks_for_as_many_nodes_as_would_be_used(rig, extra, job, count):
    rig.configure(LENT + extra).submit(**job)

    started = rig.step()

    assert len(started) == count
    assert rig.step() == [] and rig.join(*started) == []


def test_each_job_gets_the_provider_that_suits_it(rig):
    rig.configure(
        LENT + '[providers.g]\ntype = "ray"\nmax = 2\ngpus = 1\n'
        '[partitions.gpu]\nnodes = "g-2"\n[nodes."p-3"]\nattributes = { disk = "fast" }'
    )
    for job, node in [
        ({"partition": "gpu"}, "g-2"),
        ({"require": ("disk=fast",)}, "p-3"),
        ({"time": 7200}, "g-1"),
        ({"on": ("p-4",)}, "p-4"),
    ]:
        rig.submit(**job)
        assert rig.step() == [node]


def test_each_node_gets_an_invitation_of_its_own_for_one_machine(rig):
    rig.configure(LENT).submit(array="1-8")
    tokens = rig.state.autoscaler.provide(Provide("p", ())).tokens
    assert len(set(tokens.values())) == 2
    assert [each.uses for each in rig.state.credentials.values()] == [1, 1]


def test_its_own_nodes_are_used_first(rig):
    rig.configure(LENT).join("own")
    rig.submit(array="1-4")
    assert rig.step() == []
    rig.submit()
    assert rig.step() == ["p-1"]


@pytest.mark.parametrize(
    ("job", "message"),
    [
        ({"cpus": 5}, "the largest node in partition main has 4 CPUs"),
        ({"nodes": 5, "procs": 5}, "needs 5 nodes"),
        ({"needs": (Need("gpus", 1000),)}, "have 0"),
        ({"time": 3541}, "a node of provider p has time for at most 59m"),
        ({"time": 3541, "include": ("p-1",)}, "has time for at most 59m"),
    ],
)
def test_what_no_node_of_a_provider_could_run_is_refused(rig, job, message):
    rig.configure(LENT).submit(cpus=4, nodes=4, procs=4, time=3540)
    for _ in ("before its nodes have joined", "and after"):
        with pytest.raises(Refused, match=message):
            rig.submit(**job)
        rig.join(*rig.step())


def test_a_long_job_may_wait_for_a_node_of_the_clusters_own(rig):
    rig.configure(LENT).join("own")
    rig.submit(cpus=4)
    job = rig.submit(time=7200)
    assert (rig.step(), job.state) == ([], State.PENDING)


def test_a_node_gets_no_job_that_would_outlast_it_and_makes_way_for_a_new_one(rig):
    first = rig.configure(LENT.replace("max = 4", "min = 1\nmax = 1")).submit()
    rig.join("p-1")
    rig.step(3000)
    long, short = rig.submit(time=600), rig.submit(time=500)
    assert (long.state, short.state) == (State.PENDING, State.RUNNING)

    rig.finish(first), rig.finish(short)
    rig.step()

    assert rig.released == ["p-1"]
    assert rig.end("p-1") == ["p-1"]
    rig.join("p-1")
    assert long.state is State.RUNNING


def test_a_wide_job_gets_its_nodes_while_small_ones_keep_the_first_busy(rig):
    rig.configure(LENT.replace("max = 4", "max = 2")).submit()
    rig.join(*rig.step())
    rig.submit(nodes=2, procs=2, cpus=4)
    assert rig.step() == ["p-2"]
    rig.join("p-2")
    rig.step(100)
    assert rig.released == []


def test_idle_nodes_go_after_a_while_down_to_the_minimum(rig):
    jobs = [rig.configure(LENT + "min = 1").submit(cpus=4), rig.submit(cpus=4), rig.submit(cpus=4)]
    rig.step()
    rig.join("p-1", "p-2", "p-3")
    for job in jobs:
        rig.finish(job)
    rig.step()

    rig.step(59)
    assert rig.released == []
    rig.finish(rig.submit(on=("p-1",)))  # over before anybody has seen it
    rig.step(0.1)
    rig.step(2)

    assert (rig.released, list(rig.cluster.nodes)) == (["p-2", "p-3"], ["p-1"])
    rig.step(1000)
    assert list(rig.cluster.nodes) == ["p-1"]


def test_a_queued_allocation_that_is_no_longer_needed_is_cancelled(rig):
    rig.configure(LENT).submit()
    rig.step()
    rig.join("own")
    rig.step(61)
    assert (rig.released, rig.state.credentials) == (["p-1"], {})


def test_jobs_are_rerun_only_once_the_node_of_an_ended_allocation_is_silent(rig):
    job = rig.configure(LENT).submit()
    rig.join(*rig.step())

    rig.end("p-1")
    rig.step(100)
    assert job.state is State.RUNNING
    rig.silent.add("p-1")
    rig.step(14)
    assert job.state is State.RUNNING
    rig.step(2)

    assert job.state is State.PENDING and rig.cluster.nodes == {}
    assert job.attempts[0].outcome.message == "The allocation of p-1 has ended."


@pytest.mark.parametrize(("lease", "wait"), [("10m", 615), ("1d", 3570)])
def test_jobs_on_a_machine_that_is_only_lost_wait_for_its_lease_or_its_end(rig, lease, wait):
    job = rig.configure(f'[cluster]\nlease = "{lease}"\n' + LENT).submit()
    rig.silent.add("p-1")
    rig.join(*rig.step())

    rig.step(0.5, News(rig.pilots["p-1"].tag, "1", True, doubtful=True))

    rig.step(wait - 5)
    assert job.state is State.RUNNING
    rig.step(5)
    assert job.state is State.PENDING


def test_failures_pause_it_for_longer_each_time_and_one_success_ends_that(rig):
    rig.configure(LENT).submit(array="1-99")
    for name in rig.step()[:3]:
        rig.end(name, "No such account.")
    for name in list(rig.pilots):
        rig.end(name, "No such account.")
    assert rig.view["state"] == "paused" and "No such account." in rig.view["reason"]

    assert rig.step(50) == [] and rig.step(10) == ["p-1"] and rig.step() == []
    rig.end("p-1")
    assert rig.view["resumes_at"] > rig.now + 120
    assert rig.step(1800) == ["p-1"]
    assert rig.join("p-1") == ["p-2"]
    assert rig.step(61) == ["p-3", "p-4"]
    assert (rig.view["state"], rig.view["reason"]) == ("active", "")


def test_allocations_are_remembered_and_a_change_lets_their_jobs_finish(rig):
    job = rig.configure(LENT).submit()
    rig.join(*rig.step())

    rig.configure("")

    job = rig.cluster.jobs[job.id]
    assert (job.state, rig.released) == (State.RUNNING, [])
    assert rig.view["allocations"] == [{"node": "p-1", "id": "", "state": "leaving"}]
    rig.finish(job)
    rig.step()
    assert rig.released == ["p-1"]
    rig.end("p-1")
    assert rig.state.autoscaler.views() == [] and rig.store.records("pilot", object) == {}
    with pytest.raises(Refused, match="There is no node in partition main"):
        rig.submit()


def test_it_says_so_if_no_node_could_reach_the_controller_or_its_daemon_is_gone(rig):
    rig.configure(LENT).submit()
    rig.cluster.controllers = ()
    assert rig.step() == [] and "--listen" in rig.view["reason"]
    rig.cluster.steady += 61
    assert rig.view["state"] == "stopped"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[providers.p]\ntype = "slrum"', "Did you mean 'slurm'"),
        ("[providers.p]\nmax = 2", "missing required field `type`"),
        (LENT + "min = 5", "min and max"),
        (LENT + 'address = "x"', "type slurm has no address"),
        (LENT + 'queue = "a\\nb"', "one line"),
        ('[providers.p]\ntype = "ray"\noptions = { a = "b" }', "amounts"),
        ('[providers."../x"]\ntype = "local"', "A provider's name"),
    ],
)
def test_mistakes_in_the_section_are_named(text, message):
    with pytest.raises(Invalid, match=message):
        config.parse(text)


def outlast(rig, job):
    """The allocation under the job runs out."""
    name = job.attempts[-1].slices[0].node
    rig.step(rig.cluster.nodes[name].ends_at - rig.now)
    rig.silent.add(name)
    rig.step(rig.cluster.config.cluster.node_timeout)
    rig.end(name)
    rig.silent.clear()


def test_a_job_that_outlasts_a_whole_allocation_fails_at_once(rig):
    job = rig.configure(LENT).submit()
    rig.join(*rig.step())
    outlast(rig, job)
    assert (job.state, job.outcome.cause, len(job.attempts)) == ("timeout", "allocation-ended", 1)
    assert "allocation from provider p ended" in job.outcome.message


def test_a_job_that_began_late_in_an_allocation_gets_a_fresh_one(rig):
    rig.configure(LENT + "min = 2")
    rig.join(*rig.pilots)
    rig.step(3000)
    job = rig.submit()
    old = set(rig.cluster.nodes)
    outlast(rig, job)
    assert job.state is State.PENDING
    for _ in range(4):
        rig.join(*(name for name in rig.pilots if name not in {*rig.cluster.nodes, *rig.released}))
    node = rig.cluster.nodes[job.attempts[-1].slices[0].node]
    assert len(old) == len(job.attempts) == 2 and node.ends_at - rig.now > 3500
    outlast(rig, job)
    assert job.outcome.cause == "allocation-ended"


def test_a_job_that_outlasts_an_allocation_waits_for_a_node_that_stays(rig):
    rig.configure(LENT + "min = 2").join("own")
    blocker, job = rig.submit(cpus=4), rig.submit()
    rig.join(*rig.pilots)
    outlast(rig, job)
    rig.join(*(name for name in rig.pilots if name not in {*rig.cluster.nodes, *rig.released}))
    assert job.state is State.PENDING
    rig.finish(blocker)
    rig.step()
    assert job.attempts[-1].slices[0].node == "own"
