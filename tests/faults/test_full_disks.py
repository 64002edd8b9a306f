"""A disk fills up under the store or under a spool, and is then cleared."""

import os

import pytest

from headway.model.errors import HeadwayError
from tests.faults.machines import fill, needs_namespaces
from tests.harness import eventually, is_alive, until

pytestmark = needs_namespaces


def test_a_full_store_refuses_in_words_and_loses_nothing(room):
    disk = room.hub.mount_disk(os.path.dirname(room.site.home.store), "8M")
    site = room.up()
    room.join("a")
    running = site.running(before="echo $$ > pid", after="exit 3")
    waiting = site.sh("echo ran >> once", after=[f"any:{running.id}"])

    ballast = fill(disk)
    accepted = []
    with pytest.raises(HeadwayError, match=r"disk .* is full\. Free some space"):
        for _ in range(1000):  # the log may still have room for a few
            accepted.append(site.sh("true", hold=True, env={"PADDING": os.urandom(9000).hex()}).id)
    assert "is full" in site.refusal("backup", f"{site.home.store}.saved")
    assert not (disk / "headway.db.saved").exists()
    site.out("backup", "elsewhere")
    assert (site.dir / "elsewhere").exists()
    site.open_gate()
    until(lambda: not is_alive(site.read("pid")))
    ballast.unlink()

    assert (running.wait().exit_code, waiting.wait().state) == (3, "completed")
    assert site.read("once") == "ran\n"
    assert [job.id for job in site.api.jobs(all=True)] == [running.id, waiting.id, *accepted]
    assert site.sh("true").wait().state == "completed"


def test_a_node_with_a_full_spool_is_drained_until_it_has_room_and_costs_no_retry(room):
    site = room.up('[cluster]\nnode_timeout = "2s"\n')
    far = room.plug_in("a")
    disk = room.machines["a"].mount_disk(far.home.node("a") + "/spool", "1M")
    room.join("a", "b")
    running = site.running(after="exit 3", on="a")

    ballast = fill(disk)
    unlucky = site.sh("echo ran >> once", on="a")
    eventually(lambda: room.node("a")["state"], "draining")
    assert "No space left" in room.node("a")["reason"]
    others = [site.sh("true") for _ in range(10)]
    assert {job.state for job in site.api.wait(others)} == {"completed"}
    site.open_gate()
    assert running.wait().exit_code == 3
    ballast.unlink()

    assert (unlucky.wait().state, site.read("once")) == ("completed", "ran\n")
    assert room.node("a")["state"] == "up"
