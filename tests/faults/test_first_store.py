"""Every release must open the store that the first one wrote, whole, and carry on with its jobs."""

import base64
import contextlib
import json
import sqlite3
from pathlib import Path

import pytest

from headway.model.nodes import Card, Hardware
from headway.protocol import link
from tests.protocol.rig import Rig

RUNNING, DEPENDENT, ARRAY = 4, 5, 7


@pytest.fixture
def written(tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "store")) as connection:
        connection.executescript(Path(__file__).with_name("store-1.sql").read_text("utf-8"))
        return [json.loads(text) for (text,) in connection.execute("SELECT record FROM jobs")]


@pytest.fixture
def rig(written, tmp_path):
    rig = Rig(str(tmp_path / "store"))
    with contextlib.closing(rig.store.database):
        yield rig


def result(rig, request_id="", /, **request):
    return rig.ask(request_id, **request)["result"]


def holds(new, old):
    """Whether `new` has all that `old` has. A default may be left out."""
    if isinstance(old, dict):
        return all(holds(new[key], old[key]) if key in new else not old[key] for key in old)
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


def test_no_field_of_any_job_is_lost(rig, written):
    assert len(written) == 11
    for record in written:
        assert holds(result(rig, op="show", job=str(record["id"]), raw=True)["record"], record)


def test_all_else_is_there(rig):
    script = result(rig, op="script", job=str(RUNNING))["script"]
    assert base64.b64decode(script) == b"#!/bin/sh\necho \xff\n"
    assert result(rig, op="config")["settings"]["cluster"]["lease"] == "2h"
    first, second = result(rig, op="nodes")["nodes"]
    assert (first["free_cpus"], first["free_gpus"], first["cards"][0]["model"]) == (2, 0, "a100")
    assert (second["state"], second["reason"]) == ("drained", "a fan is loud")
    assert [each["name"] for each in result(rig, op="reservations")["reservations"]] == ["repairs"]
    assert len(result(rig, op="tokens")["tokens"]) == 1
    step = result(rig, op="wait-step", job=RUNNING, attempt=1, step=1)["step"]
    assert step["state"] == "completed"


def test_its_work_goes_on(rig):
    job = {"name": "new", "command": ["true"], "held": True}
    assert result(rig, "first-try", op="submit", jobs=[job]) == {"ids": [RUNNING]}
    assert result(rig, op="submit", jobs=[job]) == {"ids": [12]}

    hardware = Hardware(8, 2**34, (Card("a100", 2**35),))
    rig.hello(link.Hello(0, "boot", hardware, ((RUNNING, 1, 0), (RUNNING, 1, 2))))
    result(rig, op="release", select={"ids": [str(ARRAY)]})
    result(rig, op="free", reservation=1)  # a job without a time limit could not start before it
    rig.report(link.Ended((RUNNING, 1, 2), exit_code=0), link.Ended((RUNNING, 1, 0), exit_code=3))
    for _ in range(3):
        batches = [each for each in rig.sent if isinstance(each, link.Down)]
        launches = [o for batch in batches for o in batch.orders if isinstance(o, link.Launch)]
        rig.report(*(link.Ended(launch.part, exit_code=0) for launch in launches))

    views = [result(rig, op="show", job=str(number)) for number in (RUNNING, DEPENDENT, ARRAY)]
    assert (views[0]["exit_code"], views[1]["state"]) == (3, "completed")
    assert views[2]["tasks"] == {"completed": 5, "cancelled": 1}


def test_values_that_it_kept_beside_the_environment_go_with_that(written, tmp_path):
    record = written[0] | {"labels": [[".gridengine.v", "TOKEN=hush-1,x,B=2"], ["a", "b=c"]]}
    templates = b'{"variables": {"SLURM_EXPORT_ENV": "ALL,TOKEN=hush-2"}}'
    with contextlib.closing(sqlite3.connect(tmp_path / "store")) as connection, connection:
        connection.execute("UPDATE jobs SET record = ? WHERE id = 1", [json.dumps(record)])
        connection.execute("INSERT INTO blobs VALUES ('t', 0, 1.8e9, ?)", [templates])
    rig = Rig(str(tmp_path / "store"))
    with contextlib.closing(rig.store.database):
        labels = result(rig, op="show", job="1", raw=True)["record"]["labels"]
        assert labels == [[".gridengine.v", "TOKEN,B"], ["a", "b=c"]]
        assert rig.store.blob("t") == templates
        rig.now += 8 * 86400
        rig.restart()
        assert result(rig, op="show", job="1")["state"] == "completed"
        assert rig.store.blob("t") is None
    assert b"hush-" not in (tmp_path / "store").read_bytes()
