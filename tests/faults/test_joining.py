"""Another machine joins with the line that `invite` prints, and with nothing less."""

import os
import time

import msgspec
import zmq

from headway.protocol import invitation
from tests.faults.machines import needs_namespaces
from tests.harness import until

pytestmark = needs_namespaces


def test_an_agent_in_another_network_namespace_joins_and_runs_jobs(room):
    site, far = room.up(), room.plug_in("far")
    line = site.out("invite").split()
    assert line[0] == "headway"
    far.out(*line[1:], "--name", "far", "--cpus", 2)

    job = site.sh("readlink /proc/self/ns/net", output="where").wait()

    there = os.readlink(f"/proc/{room.machines['far'].pid}/ns/net")
    assert there != os.readlink(f"/proc/{room.hub.pid}/ns/net")
    assert (job.state, site.read("where")) == ("completed", there + "\n")
    assert room.node("far")["address"] == "192.0.2.6"
    assert site.out("logs", job.id) == there + "\n"
    assert far.out("run", "--", "echo", "through the agent") == "through the agent\n"


def test_a_wrong_or_expired_token_gets_nothing(room):
    site, far = room.up(), room.plug_in("far")
    brief, good = room.token("--expires", "1s"), invitation.read(room.token())
    public, secret = (key.decode() for key in zmq.curve_keypair())
    expired = invitation.read(brief)
    until(lambda: time.time() > expired.expires_at)

    def changed(token, **fields):
        return msgspec.structs.replace(token, **fields).token()

    for token, code, words in (
        (brief, 1, "has expired"),
        (changed(expired, expires_at=good.expires_at), 1, "does not accept"),
        (changed(good, secret=secret), 1, "does not accept"),
        (changed(good, controller_key=public), 1, "headway invite"),
        (good.token()[:-9], 2, "not a complete token"),
    ):
        assert words in far.refusal("join", token, "--name", "far", code=code)

    assert site.api.nodes() == []
    assert far.agent_pid("far") is None
