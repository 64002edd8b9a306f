"""Whatever a client sends is granted or refused in words, and leaves a store that loads."""

import json
from collections import Counter
from random import Random

import pytest

from headway.protocol import frames
from tests.model.fuzzing import near_misses
from tests.protocol.rig import spoiled

SHAPE = {
    "cpus": 1,
    "procs": 1,
    "nodes": 1,
    "time": 60,
    "needs": [{"name": "memory", "amount": 1024, "per": "node"}],
    "require": ["hostname=n*"],
    "on": ["n1"],
}
PROGRAM = {"output": "{id}.out", "script": "s", "warn": {"signal": 10, "before": 5}, "grace": 1}
JOB = {
    "name": "job",
    "command": ["true"],
    "shape": SHAPE | {"max_procs": 2, "max_nodes": 1, "reservation": None},
    "program": PROGRAM,
    "rules": {"retries": 1},
    "array": "1-2%1",
    "after": [{"kind": "started", "job": 1, "index": None, "delay": 0}],
    "begin": 0,
    "priority": 1,
    "queue": "",
}
BLOBS = {"s": "dHJ1ZQ=="}
CHANGES = {"time": 30, "cpus": 1, "procs": 1, "cap": 1, "begin": 0, "needs": SHAPE["needs"]}
STEP = {"name": "s", "command": ["true"], "shape": SHAPE, "program": PROGRAM, "overlap": True}

# Job 1 runs, and 2 is a held array.
REQUESTS = [
    {"op": "submit", "jobs": [JOB], "blobs": BLOBS},
    {"op": "dry-run", "job": JOB, "blobs": BLOBS},
    {"op": "update", "select": {"ids": ["2_1", "2"]}, "changes": CHANGES | {"after": JOB["after"]}},
    {"op": "signal", "select": {"ids": ["1"], "states": ["running"]}, "signal": 1, "step": None},
    {"op": "cancel", "select": {"ids": ["2_[2-3]"]}, "grace": 1, "reason": "no"},
    {"op": "start-step", "job": "1", "blobs": BLOBS, **STEP},
    {"op": "wait-step", "job": 1, "attempt": 1, "step": 1, "patience": 0},
    {"op": "comment", "job": "1", "rank": 0, "text": "hello"},
    {"op": "jobs", "select": {"ids": ["2_1"], "nodes": ["n1"]}, "ended_since": 0, "cursor": 0},
    {"op": "why", "job": "2_1", "latest": True},
    {"op": "jobs", "select": {"containing": "A", "users": ["root"]}, "cursor": 0, "limit": 5},
    {"op": "find", "containing": "A", "queues": ["root"], "order": "name", "up_to": 9, "offset": 1},
    {"op": "tasks", "job": "2", "states": ["pending"], "offset": 1, "limit": 5},
    {"op": "task-states", "job": "2", "offset": 1, "limit": 5},
    {"op": "use", "job": "1", "attempt": 1},
    {"op": "log-files", "job": "1"},
    {"op": "plan", "nodes": ["n1"]},
    {"op": "report", "since": 0, "wasteful": 1, "by_days": True},
    {"op": "usage", "since": 0, "until": 2e9},
    {"op": "reserve", "count": 1, "on": ["n1"], "starts_at": 1.9e9, "seconds": 5, "users": ["a"]},
    {"op": "host", "node": "n1", "question": "slots", "name": "1"},
    {"op": "add-local-node", "name": "n2", "key": "x" * 40, "cpus": 1, "memory": 1, "gpus": 1},
    {"op": "renew", "jobs": [1], "steps": [[1, 1]], "reservations": [1]},
]


def code_of(reply):
    return reply.get("error", {}).get("code", "granted") if reply else "waiting"


@pytest.mark.parametrize("sample", REQUESTS, ids=lambda request: request["op"])
def test_any_value_in_any_field(rig, sample):
    running = {"name": "a", "command": ["true"], "shape": SHAPE}
    rig.ask(op="submit", jobs=[running, running | {"array": "1-9", "held": True}])
    rig.ask(op="start-step", job="1", blobs=BLOBS, **STEP)
    assert code_of(rig.ask(**sample)) == "granted"

    for request in spoiled(sample):
        assert code_of(rig.ask(**request)) not in ("internal", "", "store-failed"), request
        assert not rig.engine.resting, request

    rig.restart()
    assert code_of(rig.ask(op="jobs", detail=True, tasks=True)) == "granted"


def test_bytes_that_are_nearly_a_request(rig):
    headers = [
        json.dumps({"version": frames.VERSION, "seq": 1, "id": "a1", "request": request}).encode()
        for request in REQUESTS
    ]
    headers += [b"[" * 100_000, b'{"version":1,"seq":1,"request":' + b'{"a":' * 100_000]
    codes = Counter(code_of(rig.send(each)) for each in near_misses(headers, Random(1), 2000))
    assert codes["bad-request"] and codes["granted"] and not codes["internal"]


def test_the_oldest_client_is_served_and_unknown_fields_are_ignored(rig):
    job = {"name": "a", "command": ["true"], "shape": {"later": 1}, "program": {"later": 1}}
    request = {"op": "submit", "jobs": [job | {"later": 1}], "later": 1}
    header = {"version": frames.OLDEST, "seq": 7, "request": request, "later": 1}
    assert rig.send(json.dumps(header).encode())["result"] == {"ids": [1]}


@pytest.mark.parametrize(
    ("version", "older", "code"),
    [
        (frames.VERSION + 1, "controller", "protocol-version"),
        (frames.OLDEST - 1, "client", "client-too-old"),
    ],
)
def test_a_client_of_another_version_is_told_which_side_to_upgrade(rig, version, older, code):
    header = {"version": version, "seq": 7, "request": {"op": "of another day"}}
    reply = rig.send(json.dumps(header).encode())
    assert (reply["seq"], code_of(reply)) == (7, code)
    assert reply["error"]["hint"] == f"Upgrade Headway where the {older} runs."
