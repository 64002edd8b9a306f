"""Layouts, GPUs, attributes, load, reservations and steps."""

import pytest

from headway.model.errors import Forbidden, HeadwayError, NotFound, Refused
from headway.model.jobs import ALL_CPUS, Need, Shape, Slice
from headway.model.nodes import Card, CardUse, Hardware, Load, Reservation
from headway.scheduling.placement.steps import place_step
from tests.scheduling.rig import GIB, Rig, nodes_of, policy, start_of

BACKFILLS = pytest.mark.parametrize("backfill", ["none", "easy", "conservative"])
GPU_NODE = Hardware(8, 64 * GIB, (Card("NVIDIA A100-SXM4-40GB"),) * 2)


def procs_of(job):
    return [(each.node, each.procs) for each in job.attempts[-1].slices]


@pytest.mark.parametrize(
    ("asked", "expected"),
    [
        ({"procs": 3}, [("n1", 3)]),
        ({"procs": 10}, [("n3", 8), ("n1", 2)]),
        ({"nodes": 2}, [("n2", 1), ("n1", 1)]),
        ({"nodes": 2, "procs": 5}, [("n1", 3), ("n2", 2)]),
        ({"nodes": 2, "procs": 5, "spread": "fill-first"}, [("n1", 4), ("n2", 1)]),
        ({"nodes": 1, "max_nodes": 9, "cpus": 3}, [("n1", 1), ("n3", 1)]),
        ({"procs": 3, "include": ("n3", "n2")}, [("n3", 2), ("n2", 1)]),
        ({"procs": 3, "exclude": ("n1",)}, [("n3", 3)]),
        ({"nodes": 2, "procs_per_node": 3}, [("n1", 3), ("n3", 3)]),
    ],
)
def test_layouts(asked, expected):
    assert procs_of(Rig("", [4, 2, 8]).run(**asked)) == expected


@pytest.mark.parametrize(
    ("asked", "code", "said"),
    [
        ({"cpus": 9}, "never-fits", "needs 9 CPUs on one node.*has 8 CPUs"),
        ({"use": {"memory": 65 * GIB}}, "never-fits", "65G of memory on one node.*has 64G"),
        ({"use": {"gpus": 3000}}, "never-fits", "3 GPUs on one node.*has 2 GPUs"),
        ({"use": {"gpus": 1000}, "gpu_model": "a10"}, "never-fits", "'a10'"),
        ({"use": {"gpus": 1500}}, "bad-shape", "whole cards"),
        ({"procs": 13}, "never-fits", "room for 12"),
        ({"nodes": 3}, "never-fits", "3 nodes.*but 2"),
        ({"nodes": 2, "procs": 4, "cpus": 3}, "never-fits", "2 nodes.*but 1"),
        ({"nodes": 3, "procs": 2}, "bad-shape", "3 nodes but only 2"),
        ({"nodes": 2, "procs": 1}, "bad-shape", "2 nodes but only 1"),
        ({"partition": "shrot"}, "unknown-partition", "'short'"),
        ({"partition": "short", "time": 7200}, "over-time-limit", "2h.*at most 1h"),
        ({"on": ("n9",)}, "unknown-node", "n9"),
        ({"use": {"licence": 4}}, "never-fits", "4 of licence.*has 3"),
        ({"use": {"licenc": 1}}, "unknown-attribute", "'licence'"),
        ({"use": {"rack": 1}}, "not-consumable", "--require"),
        ({"require": ("rack=z",)}, "never-fits", "rack=z"),
        ({"require": ("mem_free>=4",)}, "bad-size", "no unit"),
        ({"require": ("rack>3",)}, "bad-requirement", "is text"),
        ({"require": ("rack=(a|",)}, "bad-requirement", "not a pattern"),
        ({"require": ("rack=" + "(" * 2000,)}, "bad-requirement", "not a pattern"),
        ({"require": ("=>",)}, "bad-requirement", "not a requirement"),
        ({"queue": "tiny", "procs": 3}, "over-limit", "3 CPUs.*queue tiny.*2 CPUs"),
        ({"reservation": 7}, "unknown-reservation", "7"),
    ],
)
def test_what_could_never_run_is_refused(asked, code, said):
    text = 'partitions.short.max_time = "1h"\nqueues.tiny.max.cpus = 2\n'
    rig = Rig(text + "attributes.licence = {consumable = true, total = 3}", [4, GPU_NODE])
    with pytest.raises(HeadwayError, match=said) as caught:
        rig.draft(**asked)
    assert caught.value.code == code


def test_nodes_that_are_down_count_for_admission():
    rig = Rig("", [4, 32])
    rig.change_node("n2", reachable=False)
    assert not rig.run(procs=36).attempts
    rig.scheduler.remove_node("n2", 0)
    with pytest.raises(Refused):
        rig.draft(procs=36)


def test_defaults_are_filled_in_once_and_equal_shapes_are_shared():
    text = '[partitions.gpu]\ndefault = true\ndefault_time = "1h"\ndefault_memory = "1G"\n'
    text += "default_cpus_per_gpu = 3"
    rig = Rig(text, [GPU_NODE])
    shape = rig.draft(use={"gpus": 2000}).shape
    needs = Need("gpus", 2000), Need("memory", GIB, "cpu")
    assert shape == Shape("gpu", 3600, 6, needs)
    assert rig.scheduler.admit("bob", (), "", shape, 0)[1] is shape
    assert rig.scheduler.partitions() == {"gpu": ["n1"]}


def test_hosts_follow_their_numbers_and_their_owners():
    rig = Rig(policy(host_selection="first-fit"), [])
    rig.add_node(1, "late", number=5), rig.add_node(1, "early", number=2)
    rig.add_node(1, "bobs", number=1, user="bob")
    assert [nodes_of(rig.run()) for _ in range(3)] == [["early"], ["late"], None]
    assert nodes_of(rig.run(user="bob")) == ["bobs"]


def test_a_node_may_shrink_or_go_under_its_jobs():
    rig = Rig("", [GPU_NODE, 1])
    job = rig.run(cpus=6, use={"gpus": 2000})
    rig.change_node("n1", hardware=Hardware(2))
    assert rig.scheduler.free("n1") == {"cpus": 0, "memory": 0, "gpus": 0}
    assert not rig.run(cpus=2).attempts
    rig.scheduler.remove_node("n1", 0)
    rig.end(job), rig.scheduler.release(job, 0)
    assert nodes_of(rig.run()) == ["n2"]


def test_a_borrowed_node_takes_no_job_that_would_outlast_it():
    rig = Rig("", [])
    rig.add_node(4, ends_at=100)
    long = rig.run(time=101)
    assert rig.scheduler.reason(long) == "nodes-leaving"
    assert rig.run(time=100).attempts and rig.run().attempts


def test_fractions_share_a_card_and_whole_gpus_get_whole_cards():
    rig = Rig("", [GPU_NODE])
    halves = [rig.run(use={"gpus": 500}, gpu_model="a100") for _ in range(5)]
    cards = [job.attempts[-1].slices[0].gpus for job in halves[:4]]
    assert cards == [((0, 500),)] * 2 + [((1, 500),)] * 2 and not halves[4].attempts
    rig.scheduler.withdraw(halves[4], 0)
    rig.end(halves[0]), rig.end(halves[2])
    assert rig.scheduler.free_cards("n1") == [500, 500]
    whole = rig.run(use={"gpus": 1000})
    assert not whole.attempts and "1 GPU" in rig.forecast(whole).causes[0].message


def test_a_card_in_foreign_use_is_not_handed_out():
    rig = Rig("", [GPU_NODE])
    rig.scheduler.report_load("n1", Load(cards=(CardUse(foreign=True), CardUse())), 0)
    first, second = rig.run(use={"gpus": 1000}), rig.run(use={"gpus": 1000})
    assert first.attempts[-1].slices[0].gpus == ((1, 1000),) and not second.attempts
    rig.scheduler.report_load("n1", Load(cards=(CardUse(), CardUse())), 0)
    rig.schedule()
    assert second.attempts


def test_what_is_asked_for_the_whole_job_is_divided_among_its_nodes():
    needs = Need("gpus", 3000, "job"), Need("memory", 4 * GIB, "job"), Need("licence", 2, "job")
    rig = Rig("attributes.licence = {consumable = true, total = 3}", [GPU_NODE] * 2)
    assert rig.run(nodes=2, needs=needs).attempts[-1].slices == (
        Slice("n1", 1, 1, 2 * GIB, ((0, 1000), (1, 1000)), (("licence", 2),)),
        Slice("n2", 1, 1, 2 * GIB, ((0, 1000),)),
    )


@BACKFILLS
def test_ten_jobs_share_three_licences_and_one_that_needs_all_is_not_starved(backfill):
    rig = Rig(
        policy("fifo", backfill, "attributes.licence = {consumable = true, total = 3}"), [8, 8]
    )
    jobs = [rig.run(runs=10 + n, use={"licence": 3 if n == 4 else 1}) for n in range(10)]
    assert len(rig.running) == 3 and rig.scheduler.attributes("", 0)["licence"] == 0
    rig.advance()
    assert [start_of(job) for job in jobs[3:6]] == [10, 23, 37]


SITE = """
attributes.site.value = "north"
attributes.speed.value = 5
attributes.fpga.requestable = "forced"
attributes.queue_length.relation = ">="
nodes.n1.attributes = {features = "a,b", model = "A100", site = "south", speed = 3, scratch = "1T"}
nodes.n2 = {attributes = {features = "a,c", speed = 9, ssd = true}, scaling.queue_length = 0.5}
nodes.n3.attributes = {features = "a,b,c", fpga = true}
"""


@pytest.mark.parametrize(
    ("require", "expected"),
    [
        ("features=a&(b|c)", ["n1", "n2"]),
        ("features=a&!b", ["n2"]),
        ("model=[AV]1*", ["n1"]),
        ("hostname!=N1", ["n2"]),
        ("site=north", ["n1", "n2"]),  # a node cannot override the cluster's value
        ("speed=4", ["n2"]),
        ("speed==5", ["n2"]),  # the stricter of the cluster's and the node's
        ("scratch>=500G", ["n1"]),
        ("ssd", ["n2"]),
        ("fpga", ["n3"]),
        ("mem_free>=4G", ["n2"]),
        ("queue_length<8", ["n2"]),
    ],
)
def test_requirements(require, expected):
    rig = Rig(SITE, [1, 1, 1])
    for name, free in (("n1", GIB), ("n2", 4 * GIB), ("n3", "babble")):
        rig.scheduler.report_load(name, Load({"mem_free": free, "queue_length": "10"}), 0)
    rig.run(tasks=3, require=(require,))
    assert [nodes_of(job)[0] for job in rig.started] == expected


def test_a_scaled_sensor_value_steers_placement_and_comes_back_from_the_queries():
    text = 'attributes.heat.relation = ">="\nload.formula = "heat"\nnodes.n2.scaling.heat = 0.5'
    rig = Rig(policy(more=text, host_selection="least-loaded"), [4, 4, 4])
    for name, heat in (("n1", "40"), ("n2", "60")):
        rig.scheduler.report_load(name, Load({"heat": heat}), 0)
    assert nodes_of(rig.run()) == ["n2"] and rig.scheduler.attributes("n2", 0)["heat"] == 30
    assert [rig.scheduler.scaling(name, "heat") for name in ("n1", "n2")] == [1, 0.5]
    for name, attribute in (("n9", "heat"), ("n1", "cold")):
        with pytest.raises(NotFound):
            rig.scheduler.scaling(name, attribute)


def test_least_loaded_counts_jobs_that_have_just_started():
    rig = Rig(policy(host_selection="least-loaded"), [4, 4])
    for name in rig.nodes:
        rig.scheduler.report_load(name, Load({"np_load_avg": 0.0}), 0)
    rig.run(tasks=4)
    assert [nodes_of(job)[0] for job in rig.started] == ["n1", "n2", "n1", "n2"]


def test_a_threshold_closes_a_host_until_its_load_falls():
    rig = Rig("load.thresholds.np_load_avg = 1.75")
    job = rig.run()
    assert "no value" in rig.forecast(job).causes[0].message
    rig.scheduler.report_load("n1", Load({"np_load_avg": 1.0}), 0)
    rig.schedule()
    assert job.attempts


def test_a_sensor_can_speak_for_the_whole_cluster():
    rig = Rig("attributes.licence = {consumable = true, total = 5}", [4, 4])
    rig.scheduler.report_load("n1", Load(cluster_values={"licence": "1"}), 0)
    job = rig.run(use={"licence": 2})
    assert not job.attempts and rig.scheduler.attributes("n2", 0)["licence"] == 1
    rig.scheduler.report_load("n1", None, 0)
    rig.schedule()
    assert job.attempts


@BACKFILLS
def test_no_job_runs_into_a_maintenance_window(backfill):
    rig = Rig(policy("fifo", backfill))
    rig.scheduler.set_reservation(Reservation(1, "root", ("n1",), 100, 200), 0)
    jobs = [rig.run(runs=5, time=time) for time in (101, None, 100)]
    assert rig.forecast(jobs[0]).start == 200 and rig.scheduler.reason(jobs[0]) == "reservation"
    rig.advance()
    assert [start_of(job) for job in jobs] == [200, 200, 0]


@BACKFILLS
def test_a_reservation_is_for_its_users_nodes_and_window(backfill):
    rig = Rig(policy("fifo", backfill), [4, 4])
    rig.scheduler.set_reservation(Reservation(1, "ann", ("n2",), 100, 200, users=("ann",)), 0)
    with pytest.raises(Forbidden):
        rig.draft("bob", reservation=1)
    with pytest.raises(Refused, match="1m40s left"):
        rig.draft(reservation=1, time=101)
    rig.run(cpus=4), rig.run(cpus=4)
    jobs = [rig.run(runs=50, reservation=1, time=time) for time in (100, None)]
    rig.advance(150)
    assert [(start_of(job), nodes_of(job)) for job in jobs] == [(100, ["n2"])] * 2


def test_nodes_are_picked_for_a_reservation_all_or_nothing():
    rig = Rig("", [1, 1, 1, 1])
    scheduler = rig.scheduler
    rig.run(time=50), rig.change_node("n4", service="drained")
    assert scheduler.available_nodes("ann", 0) == ["n2", "n3"]
    with pytest.raises(Refused, match="needs 3 nodes, but 2"):
        scheduler.pick_for_reservation(3, (), 0, None, "ann", 0)
    assert scheduler.pick_for_reservation(4, (), 50, 60, "ann", 0) == ["n1", "n2", "n3", "n4"]
    scheduler.set_reservation(Reservation(1, "bob", ("n2",), 0), 0)
    assert scheduler.pick_for_reservation(1, (), 0, None, "ann", 0) == ["n3"]
    scheduler.remove_reservation(1, 0)
    assert scheduler.available_nodes("ann", 0) == ["n2", "n3"]


JOB = Slice("a", 3, 6, 6 * GIB, ((1, 1000), (3, 1000))), Slice("b", 2, 4, 4 * GIB)


@pytest.mark.parametrize(
    ("asked", "busy", "expected"),
    [
        ({"procs": 5}, [], [Slice("a", 3, 3), Slice("b", 2, 2)]),
        ({"procs": 2}, [], [Slice("a", 2, 2)]),
        ({"procs": 10}, [], [Slice("a", 6, 6), Slice("b", 4, 4)]),
        ({"procs": 11}, [], None),
        ({"procs": 5}, [Slice("a", 1, 5)], [Slice("a", 1, 1), Slice("b", 4, 4)]),
        ({"procs": 2, "nodes": 2}, [], [Slice("a", 1, 1), Slice("b", 1, 1)]),
        ({"nodes": 2}, [], [Slice("a", 1, 1), Slice("b", 1, 1)]),
        ({"procs": 4, "procs_per_node": 2}, [], [Slice("a", 2, 2), Slice("b", 2, 2)]),
        ({"cpus": ALL_CPUS}, [Slice("a", 1, 2)], [Slice("a", 1, 4)]),
        ({"on": ("b",)}, [], [Slice("b", 1, 1)]),
        ({"procs": 2, "include": ("b",)}, [], [Slice("b", 2, 2)]),
        ({"include": ("c",)}, [], None),
        ({"exclude": ("a", "b")}, [], None),
        (
            {"needs": (Need("memory", 4 * GIB),)},
            [Slice("a", 1, 1, 3 * GIB)],
            [Slice("b", 1, 1, 4 * GIB)],
        ),
        (
            {"needs": (Need("gpus", 1000),)},
            [Slice("a", 1, 1, 0, ((1, 1000),))],
            [Slice("a", 1, 1, 0, ((3, 1000),))],
        ),
    ],
)
def test_steps(asked, busy, expected):
    found = place_step(Shape(**asked), JOB, [tuple(busy)])
    assert found == (expected and tuple(expected))


@pytest.mark.parametrize("selection", ["best-fit", "first-fit", "round-robin", "least-loaded"])
def test_lighter_nodes_are_used_first(selection):
    weights = "[nodes.n1]\nweight = 9\n[nodes.n3]\nweight = 0"
    rig = Rig(policy(host_selection=selection, more=weights), nodes=(1, 2, 2))
    assert [nodes_of(rig.run())[0] for _ in range(5)] == ["n3", "n3", "n2", "n2", "n1"]


@BACKFILLS
@pytest.mark.parametrize("order", ["fifo", "fair", "predictive"])
def test_a_partition_s_priority_beats_a_job_s_own_and_its_user_s_share(order, backfill):
    rig = Rig(policy(order, backfill, more="[partitions.urgent]\npriority = 1"), nodes=(1,))
    rig.run(runs=10, user="bob")
    usual = rig.submit(runs=10, user="ann", priority=100)
    urgent = rig.submit(runs=10, user="bob", partition="urgent")
    rig.advance(100)
    assert (start_of(urgent), start_of(usual)) == (10, 20)
