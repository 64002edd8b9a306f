"""Joining, finding the controller, and relaying clients' requests."""

import json
import os
import socket
import stat
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import zmq
from zmq.auth.thread import ThreadAuthenticator

from headway.agent import identity
from headway.agent.link import enrol
from headway.model.errors import Forbidden, Invalid, NotFound, Refused, Unreachable
from headway.protocol import frames, link
from headway.protocol.invitation import Invitation
from tests.agent.rig import ME


def token(rig, expires_in=60, **fields):
    invited = {"controllers": (rig.endpoint,), "controller_key": rig.public}
    invited |= {"secret": identity.new_keys()[1], "expires_at": int(time.time()) + expires_in}
    return Invitation(**invited | fields).token()


def join(rig, answer, **fields):
    with ThreadPoolExecutor() as pool:
        joining = pool.submit(enrol.enrol, rig.home, token(rig, **fields), "far", 2, None, 0)
        route, request = rig.until(lambda: rig.relays and rig.relays.pop())
        rig.send(route, answer)
        return joining.result(), request


def test_joining_saves_a_private_identity(rig):
    joined, request = join(rig, link.Enrolled(ME), controllers=("ipc://@absent", rig.endpoint))
    assert (request.name, request.key, request.hardware.cpus) == ("far", joined.public, 2)
    assert identity.load(rig.home.node("far")) == joined
    assert stat.S_IMODE(os.stat(f"{rig.home.node('far')}/identity.json").st_mode) == 0o600
    assert join(rig, link.Enrolled(ME))[0].public == joined.public


def test_a_dismissed_enrolment_leaves_no_node(rig):
    with pytest.raises(Refused, match="The name is taken"):
        join(rig, link.Dismiss("The name is taken."))
    with pytest.raises(NotFound):
        identity.load(rig.home.node("far"))
    assert rig.home.node_names() == []


@pytest.mark.parametrize(
    ("fields", "kind", "words"),
    [
        ({}, Forbidden, "does not accept this token"),
        ({"expires_in": -5}, Forbidden, "has expired"),
        ({"controller_key": identity.new_keys()[0]}, Forbidden, "does not accept this token"),
        ({"secret": "short"}, Invalid, "damaged"),
        ({"controllers": ("ipc://@absent",)}, Unreachable, "No controller answers at ipc"),
    ],
    ids=["unknown", "expired", "another cluster's", "damaged", "nobody there"],
)
def test_a_bad_token(rig, fields, kind, words):
    guard = ThreadAuthenticator(rig.context)
    guard.start()
    guard.configure_curve(location=str(rig.work))  # which holds no keys
    try:
        with pytest.raises(kind, match=words):
            enrol.enrol(rig.home, token(rig, **fields), "far", 1, None, 0)
    finally:
        guard.stop()


def test_each_controller_is_tried_in_turn_and_new_ones_are_remembered(rig):
    rig.config = link.Configure(0.2, controllers=(rig.endpoint, "ipc://@standby"))
    node = rig.node(controllers=("ipc://@absent", "nonsense", rig.endpoint)).start()
    assert node.run("true").exit_code == 0
    assert identity.load(str(node.directory)).controllers[2:] == rig.config.controllers


def test_a_dismissed_agent_gives_the_reason_and_exits(rig, capfd):
    node = rig.node().start()
    rig.send(node.route, link.Dismiss("This node was removed."))
    assert node.process.wait(30) == 3
    assert "This node was removed." in capfd.readouterr().err


def test_rubbish_from_the_controller_harms_nothing(rig, node):
    rig.socket.send_multipart([node.route, b"\xc1rubbish"], zmq.NOBLOCK)
    assert node.run("true").exit_code == 0


def test_requests_are_relayed_or_refused_as_unreachable(rig, node):
    def reply():
        sizes = frames.LENGTHS.unpack(replies.read(8))
        return json.loads(replies.read(sizes[0])), replies.read(sizes[1])

    node.run("true")
    with socket.socket(socket.AF_UNIX) as client, client.makefile("rb") as replies:
        frames.at_socket(str(node.directory), client.connect)
        client.sendall(frames.pack(b'{"seq": 1}', b"up") + frames.pack(b'{"seq": 2}'))
        rig.until(lambda: len(rig.relays) == 2)
        route, relay = rig.relays[0]
        assert (relay.user, relay.header, relay.data) == (ME, b'{"seq": 1}', b"up")
        rig.send(route, link.Answer(relay.call, b'{"seq": 1, "result": 5}', b"down"))
        assert reply() == ({"seq": 1, "result": 5}, b"down")

        rig.hang_up()
        in_flight = reply()[0]
        client.sendall(frames.pack(b'{"seq": 3}'))
        errors = [(each["seq"], each["error"]["kind"]) for each in (in_flight, reply()[0])]
        assert errors == [(2, "Unreachable"), (3, "Unreachable")]


def test_an_agent_ends_once_its_home_and_controller_are_gone(rig, node):
    node.run("true")
    node.directory.rename(rig.work / "removed")
    rig.hang_up()
    assert node.process.wait(30) == 3
