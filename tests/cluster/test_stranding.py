"""No change of the configuration or of the nodes leaves a job waiting for ever."""

import pytest

from headway.model.jobs import Need, Shape
from headway.model.nodes import Hardware
from headway.protocol import requests as r

SITE = """
attributes.licence = {consumable = true, total = 2}
attributes.disk.consumable = true
nodes.n1.attributes = {disk = 4, rack = "a"}
partitions.big.nodes = "n1"
providers.p = {type = "slurm", cpus = 16, time = "2h"}
"""


@pytest.fixture(autouse=True)
def site(desk):
    desk.add_node("n1", 4)
    desk.add_node("n2", 2)
    desk.ask(r.ApplyConfig(SITE))


@pytest.mark.parametrize(
    ("shape", "old", "new"),
    [
        ({"needs": (Need("licence", 2),)}, "attributes.licence", "# attributes.licence"),
        ({"needs": (Need("licence", 2),)}, "total = 2", "total = 1"),
        ({"needs": (Need("disk", 2),)}, "disk = 4, ", ""),
        ({"require": ("rack=a",)}, 'rack = "a"', 'rack = "b"'),
        ({"partition": "big"}, "partitions.big", "partitions.other"),
        ({"partition": "big", "cpus": 4}, 'nodes = "n1"', 'nodes = "n2"'),
        ({"cpus": 16}, "cpus = 16", "cpus = 8"),
        ({"cpus": 16, "time": 3600}, '"2h"', '"1h"'),
    ],
)
def test_a_configuration_that_would_strand_a_job_is_refused(desk, shape, old, new):
    job = desk.submit(shape=Shape(**shape), held=True)
    change = r.ApplyConfig(SITE.replace(old, new))

    error = desk.reply(change)["error"]

    assert error["code"] == "in-use" and error["message"].startswith(f"Job {job} is waiting")
    assert desk.ask(r.ShowConfig())["text"] == SITE
    desk.act(r.Cancel, job)
    desk.ask(change)


def test_removing_the_only_node_for_a_job_takes_force(desk):
    job = desk.submit(shape=Shape(partition="big"), held=True)
    desk.ask(r.ChangeNodes(("n2",), "remove"))
    assert desk.reply(r.ChangeNodes(("n1",), "remove"))["error"]["code"] == "in-use"
    desk.ask(r.ChangeNodes(("n1",), "remove", force=True))
    desk.act(r.Release, job)
    assert desk.ask(r.Why(str(job)))["causes"][0]["code"] == "no-node"
    desk.ask(r.ApplyConfig(SITE + "\n# a job that is stranded already blocks no change"))


def test_a_node_that_comes_back_smaller_is_named_as_the_cause(desk):
    job = desk.submit(shape=Shape(partition="big", cpus=4), held=True)
    desk.hello("n1", Hardware(2))
    desk.act(r.Release, job)
    (cause,) = desk.ask(r.Why(str(job)))["causes"]
    assert (
        cause["code"] == "no-node" and "the largest node in partition big has 2" in cause["message"]
    )


@pytest.mark.parametrize(
    ("options", "request_"), [("--cpus=2", "--cpus=4"), ("--nodes=1", "--nodes=2")]
)
def test_up_does_not_shrink_the_cluster_under_a_waiting_job(new_site, options, request_):
    site = new_site().up("--nodes", 2, "--cpus", 4)
    job = site.out("submit", "--hold", request_, "--", "true").strip()
    assert f"Job {job} is waiting, and could then never start" in site.refusal("up", options)
    site.up()
    site.out("release", job)
    site.out("wait", job)
