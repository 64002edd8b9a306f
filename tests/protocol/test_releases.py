"""Peers of different releases never harm a job."""

import msgspec
import pytest

from headway.agent.link.session import Session, Start
from headway.model.jobs import Program, Slice
from headway.model.nodes import Hardware
from headway.protocol import link
from headway.protocol.transport import decoding

HARDWARE = Hardware(8, 1 << 30)
STEP = {"name": "s", "command": ["true"], "shape": {}, "program": {}, "overlap": True}
encode = msgspec.msgpack.encode


def plain(message, **changes):
    return msgspec.msgpack.decode(encode(message)) | changes


def launch(job):
    return link.Launch((job, 1, 0), "ann", "job", ("true",), Program(), (Slice("n1", 1, 1),), 1)


def come_back(rig, version, *parts):
    rig.restart()
    rig.sent.clear()
    rig.hello(link.Hello(0, "boot", HARDWARE, parts), version)


def test_an_older_agent_keeps_its_jobs_and_its_lease_and_gets_no_new_work(rig):
    running, never_arrived = rig.submit(), rig.submit()
    come_back(rig, link.VERSION - 1, (running, 1, 0))
    rig.report(link.Ended((never_arrived, 1, 0), "unused"), link.Heartbeat(5.0, None))
    rig.ask(op="start-step", job=str(running), **STEP)

    assert [order.part for order in rig.orders(link.Stop)] == [(never_arrived, 1, 0)]
    assert [order.sent_at for order in rig.orders(link.Renewed)] == [0, 5.0]
    assert rig.orders(link.Launch) == []
    assert [rig.show(job)["state"] for job in (running, never_arrived)] == ["running", "pending"]
    assert rig.node()["state"] == "draining" and "upgrade this node" in rig.node()["reason"]
    first = rig.ask(op="why", job=str(never_arrived))["result"]["causes"][0]
    assert first["code"] == "node-outdated" and "upgrade this node" in first["message"]

    rig.hello(link.Hello(0, "boot", HARDWARE, ((running, 1, 0),)))
    assert [each.part for each in rig.orders(link.Launch)] == [(1, 1, 1), (never_arrived, 2, 0)]
    assert (rig.node()["state"], rig.node()["reason"]) == ("up", "")


def test_a_later_agent_is_served(rig):
    come_back(rig, link.VERSION + 1)
    assert rig.show(rig.submit())["state"] == "running"


def test_an_agent_ignores_fields_of_a_later_release_at_every_depth():
    order = plain(launch(1), later=1)
    order["program"]["later"] = order["slices"][0]["later"] = 1
    down = plain(link.Down("s", 0, 1, ()), orders=[order], later=1)
    assert decoding.to_agent(encode(down)) == link.Down("s", 0, 1, (launch(1),))


def test_an_unreadable_launch_drains_the_node_and_spares_the_rest_of_its_batch(rig):
    jobs = [rig.submit() for _ in range(3)]
    orders = [plain(launch(job)) for job in jobs] + [{"type": "OfALaterRelease"}]
    orders[1]["program"]["runs"] = "in a new way"
    agent = Session("run", "boot", HARDWARE)
    agent.connected(0)
    down = plain(link.Down(agent.flush().session, 0, 1, ()), orders=orders)

    actions = agent.receive(decoding.to_agent(encode(down)), 0)
    rig.report(*agent.flush().reports)

    assert actions == [Start(launch(jobs[0]), {}), Start(launch(jobs[2]), {})]
    assert [rig.show(job)["state"] for job in jobs] == ["running", "pending", "running"]
    assert rig.node()["state"] == "draining" and "program.runs" in rig.node()["reason"]
    assert rig.orders(link.Stop) == []


@pytest.mark.parametrize("first", [link.Hello(7.0, "boot", HARDWARE), link.Heartbeat(7.0, None)])
def test_an_unreadable_report_drains_the_node_and_still_renews_its_lease(rig, first):
    running, ending = rig.submit(), rig.submit()
    reports = [plain(first, load="of another kind"), plain(link.Ended((ending, 1, 0)))]
    unreadable, ended = decoding.to_controller(
        encode(plain(link.Up("", 0, ()), reports=reports))
    ).reports

    rig.hello(unreadable) if isinstance(first, link.Hello) else rig.report(unreadable)
    rig.report(ended)

    assert rig.orders(link.Renewed)[-1].sent_at == 7.0
    assert [rig.show(job)["state"] for job in (running, ending)] == ["running", "completed"]
    assert rig.node()["state"] == "draining" and "$.load" in rig.node()["reason"]
    assert rig.orders(link.Stop) == []
    rig.report(link.Health())  # a health check knows nothing of this
    assert rig.node()["state"] == "draining"


def test_bytes_that_are_no_message_drain_the_node(rig):
    job = rig.submit()
    rig.engine.hear_garbled("n1", decoding.to_controller(b"\xc1"))
    rig.turn()
    assert (rig.node()["state"], rig.show(job)["state"]) == ("draining", "running")
