"""A mistake gets a message that names its cause, and harms nothing."""

import json
import socket
import sqlite3
from pathlib import Path

import pytest

import headway
from headway.model import limits
from headway.protocol import frames


@pytest.mark.parametrize(
    ("words", "code", "said"),
    [
        ("--cpus 5 -- true", 1, "5 CPUs"),
        ("--memory 9G -- true", 1, "9G"),
        ("--nodes 3 -- true", 1, "3 nodes"),
        ("--gpus 1 -- true", 1, "GPU"),
        ("--on n9 -- true", 1, "n9"),
        ("--partition mian -- true", 1, "main"),
        ("--memory lots -- true", 2, "'lots' is not a size"),
        ("--memory 30 -- true", 2, "30M or 30G"),
        ("--time 30 -- true", 2, "30s for seconds or 30m"),
        ("--time 1:30 -- true", 2, "1h30m for hours and minutes, or 1m30s"),
        ("--cpus 0 -- true", 2, "at least 1"),
        ("--array 5-1 -- true", 2, "upwards"),
        ("--array 1-2000000000 -- true", 2, "100,000,000"),
        ("--output {idd} -- true", 2, "Did you mean 'id'"),
        ("--warn USR1@1m -- true", 2, "time limit"),
        ("--cpu 1 -- true", 2, "--cpus"),
        ("missing.sh", 2, "missing.sh: No such file"),
        ("/bin/true", 2, "put -- before it"),
    ],
)
def test_a_bad_request_is_refused_with_its_cause(site, words, code, said):
    assert said in site.refusal("submit", *words.split(), code=code)
    assert site.api.jobs() == []


def test_oversized_scripts_and_environments_are_refused(site):
    (site.dir / "big.sh").write_bytes(b"#" * (limits.SCRIPT_BYTES + 1))
    assert "limit of 8M" in site.refusal("submit", "big.sh", code=2)
    with pytest.raises(headway.Invalid, match="limit of 2M"):
        site.sh("true", env={"BIG": "x" * limits.ENVIRONMENT_BYTES})


def test_one_bad_job_keeps_its_whole_batch_out(site):
    specs = [headway.JobSpec(["true"], cpus=cpus, hold=True) for cpus in (1, 99, 1)]
    with pytest.raises(headway.Refused):
        site.api.submit_many(specs)
    assert site.api.jobs() == []


@pytest.mark.parametrize(
    ("sent", "code"),
    [
        (frames.pack(b"not json"), "bad-request"),
        (frames.pack(b'{"version":1,"seq":1,"request":{"op":"explode"}}'), "bad-request"),
        (frames.pack(b'{"version":1,"seq":1,"request":{"op":"show","jobb":"1"}}'), "bad-request"),
        (frames.pack(b'{"version":9,"seq":1,"request":{}}'), "protocol-version"),
        (frames.LENGTHS.pack(1 << 31, 0), "message-too-large"),
    ],
    ids=["not JSON", "unknown op", "unknown key", "newer client", "oversized"],
)
def test_a_malformed_message_is_answered_and_no_daemon_dies(site, sent, code):
    pids = site.json("status")
    for directory in (site.home.controller, site.home.node("n1")):
        with socket.socket(socket.AF_UNIX) as channel, channel.makefile("rb") as replies:
            frames.at_socket(directory, channel.connect)
            channel.sendall(sent)
            size, _ = frames.LENGTHS.unpack(replies.read(frames.LENGTHS.size))
            assert json.loads(replies.read(size))["error"]["code"] == code
    assert site.json("status") == pids


def test_a_locked_store_refuses_writes_and_loses_nothing(new_site):
    site = new_site().up("--nodes", 1)
    running, controller = site.running(), site.controller_pid()
    other_program = sqlite3.connect(site.home.store, isolation_level=None)
    other_program.execute("BEGIN IMMEDIATE")
    assert "locked by another program" in site.refusal("submit", "--", "true")
    site.open_gate()
    other_program.close()
    assert site.sh("true").wait().state == "completed"
    assert (running.wait().state, running.info().attempt) == ("completed", 1)
    assert len(site.api.jobs(all=True)) == 2 and site.controller_pid() == controller


def test_a_damaged_store_is_named_and_left_alone(new_site):
    site = new_site().up("--nodes", 1)
    site.out("down")
    store = Path(site.home.store)
    damaged = store.read_bytes()[:100] + b"\xff" * 20_000
    store.write_bytes(damaged)
    said = site.refusal("up")
    assert f"{store} is damaged" in said and "backup" in said
    assert store.read_bytes() == damaged
