"""Whatever a node sends, the controller carries on and its store still loads."""

from random import Random

import msgspec
import pytest

from headway.agent.link.session import Session
from headway.model.nodes import Card, CardUse, Hardware, Load
from headway.protocol import link
from tests.model.fuzzing import near_misses
from tests.protocol.rig import NOW, ODD_NUMBERS, spoiled

HARDWARE = Hardware(4, 1 << 30, (Card("a100", 1 << 30),))
LOAD = Load({"load_avg": 0.5, "mem_free": 1 << 20}, {}, (CardUse(0.5, 1),))
REPORTS = [
    link.Hello(1.0, "boot", HARDWARE, ((1, 1, 0),), load=LOAD, ends_in=3600.0),
    link.Heartbeat(1.0, 5.0, LOAD, (((1, 1, 0), 1.0, 1),)),
    link.Ended((1, 1, 0), "exit", 130, 2, 0, 130, "", NOW, NOW + 1, 1.0, 1),
    link.Fence((1, 1, 0), 1, {"key": "value"}),
]
encode = msgspec.msgpack.encode


def readable(packets, kind):
    """Decoding may fail only in the ways that the daemons are ready for."""
    decoder = msgspec.msgpack.Decoder(kind)
    for packet in packets:
        try:
            yield decoder.decode(packet)
        except (msgspec.DecodeError, UnicodeError):
            continue


@pytest.mark.parametrize("sample", REPORTS, ids=lambda report: type(report).__name__)
def test_any_number_in_any_report(rig, sample):
    plain = msgspec.msgpack.decode(encode(sample))
    variants = spoiled(plain, ODD_NUMBERS, lambda old: isinstance(old, int | float))
    reports = list(readable(map(encode, variants), link.Report))
    assert len(reports) > 10
    for report in reports:
        (job,) = rig.ask(op="submit", jobs=[{"name": "a", "command": ["true"]}])["result"]["ids"]
        if getattr(report, "part", None) == (1, 1, 0):
            report = msgspec.structs.replace(report, part=(job, 1, 0))
        rig.hello(report) if isinstance(report, link.Hello) else rig.report(report)
        assert not rig.engine.resting, report
        assert "result" in rig.ask(op="nodes"), report
        assert "result" in rig.ask(op="show", job=str(job)), report
        if isinstance(report, link.Hello | link.Ended):  # these reach the store
            rig.restart()
            rig.hello()


def test_bytes_that_are_nearly_a_report(rig):
    packets = near_misses([encode(report) for report in REPORTS], Random(1), 1500)
    rig.ask(op="submit", jobs=[{"name": "a", "command": ["true"]}])
    reports = list(readable(packets, link.Report))
    assert len(reports) > 100
    for report in reports:
        rig.report(report)
        assert not rig.engine.resting, report
    rig.restart()


def test_bytes_that_are_nearly_an_order(rig):
    rig.ask(op="submit", jobs=[{"name": "a", "command": ["true"]}])
    rig.ask(op="cancel", select={})
    batches = [each for each in rig.sent if isinstance(each, link.Down)]
    orders = tuple(order for batch in batches for order in batch.orders)
    packets = near_misses([encode(link.Down("run-1", 0, 1, orders))], Random(1), 1500)
    obeyed = 0
    for message in readable(packets, link.Down):
        agent = Session("run", "boot", HARDWARE)
        agent.connected(0)
        obeyed += bool(agent.receive(message, 0))
        assert encode(agent.flush())
    assert obeyed > 20


@pytest.mark.parametrize(("ahead", "older"), [(1, "controller"), (-1, "agent")])
def test_a_joining_node_of_another_version_is_told_which_side_to_upgrade(rig, ahead, older):
    rig.ask(op="invite")
    (invitation,) = rig.engine.state.credentials
    asked, answers = link.Enrol("far", "f" * 40, HARDWARE, link.VERSION + ahead), []
    rig.engine.enrol((invitation, asked, answers.append))
    rig.turn()
    assert f"Upgrade Headway where the {older} runs" in answers[0].reason
    assert list(rig.engine.state.cluster.nodes) == ["n1"]
