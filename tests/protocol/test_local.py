"""Frames on a real controller's socket, and stream requests on their way to a real node."""

import json
import socket
from random import Random

import pytest

from headway.model import limits
from headway.model.errors import HeadwayError, Unreachable
from headway.protocol import frames
from tests.harness import until
from tests.protocol.rig import spoiled

ODD = [-1, 65535, 2**62, -(2**62), 2**63, 2**70, "\0"]


@pytest.fixture
def channel(site):
    with socket.socket(socket.AF_UNIX) as channel:
        frames.at_socket(site.home.controller, channel.connect)
        channel.settimeout(60)
        yield channel


def replies(channel, count):
    with channel.makefile("rb") as file:
        for _ in range(count):
            header, data = frames.LENGTHS.unpack(file.read(frames.LENGTHS.size))
            yield json.loads(file.read(header + data)[:header])


def test_frames_may_be_cut_anywhere_and_a_bad_one_spoils_no_other(channel):
    rng, stream = Random(1), b""
    for seq in range(1, 101):
        header = {"version": frames.VERSION, "seq": seq, "request": {"op": "status"}}
        stream += frames.pack(json.dumps(header).encode(), rng.randbytes(rng.randint(0, 9)))
        stream += frames.pack(rng.randbytes(rng.randint(0, 30)))
    while stream:
        stream = stream[channel.send(stream[: rng.choice((1, 3, 8, 300))]) :]

    heard = list(replies(channel, 200))
    assert sorted(reply["seq"] for reply in heard if "result" in reply) == list(range(1, 101))
    assert {reply["error"]["code"] for reply in heard if "error" in reply} == {"bad-request"}


def test_a_frame_over_the_limit_is_refused_before_it_is_sent(channel):
    channel.sendall(frames.LENGTHS.pack(1, limits.MESSAGE_BYTES))
    assert next(replies(channel, 1))["error"]["code"] == "message-too-large"
    assert channel.recv(1) == b""


def test_any_number_in_a_stream_request_harms_neither_the_job_nor_its_node(site):
    program = {"directory": str(site.dir), "streams": True, "terminal": [24, 80]}
    script = "echo ready; touch ready; until [ -e gate ]; do echo; sleep 0.05; done; exit 3"
    asked = {"name": "a", "command": ["sh", "-c", script], "shape": {"on": ["n1"]}}
    (job,) = site.wire.ask("submit", jobs=[asked | {"program": program}])["ids"]
    until((site.dir / "ready").exists)
    agent, part = site.agent_pid("n1"), {"node": "n1", "job": job, "attempt": 1, "step": 0}

    for op, fields in (
        ("resize", {"rows": 24, "columns": 80}),
        ("write", {"offset": 0}),
        ("read-file", {"path": str(site.dir / "ready"), "offset": 0}),
        ("read", {"offset": 0}),
    ):
        for odd in (*spoiled(fields, ODD), fields | {"step": 2**70}):
            try:
                site.wire.ask(op, **(part | odd))
            except HeadwayError as error:
                assert error.code != "internal" and not isinstance(error, Unreachable), (op, odd)

    site.open_gate()
    ended = site.api.wait([job])[0]
    assert (ended.exit_code, ended.attempt, site.agent_pid("n1")) == (3, 1, agent)
