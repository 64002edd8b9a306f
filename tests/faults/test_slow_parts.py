"""A slow line, a slow directory of users, and a link that is down for a moment."""

import os
from pathlib import Path

from tests.faults.machines import needs_namespaces
from tests.harness import eventually, until

pytestmark = needs_namespaces


def test_a_long_script_crosses_a_slow_line_while_the_lease_is_renewed(room):
    """It takes 8 s each way, which is longer than the lease and than ZeroMQ's patience."""
    site = room.up('[cluster]\nnode_timeout = "3s"\nlease = "5s"\n')
    room.join("far")
    bystander, far = site.running(), room.sites["far"]
    slow = "root tbf rate 4mbit burst 16k latency 100ms"
    room.hub.sh(f"tc qdisc add dev to-far {slow}")
    room.machines["far"].sh(f"tc qdisc add dev cable {slow.replace('4mbit', '5mbit')}")
    (site.dir / "long").write_text(f"#!/bin/sh\nwc -c < $0; exit\n{'#' * 4_000_000}")

    job = int(far.out("submit", "--output", "size", "long"))

    assert site.api.job(job).wait().attempt == 1
    assert int(site.read("size")) == (site.dir / "long").stat().st_size
    assert (bystander.info().state, bystander.info().attempt) == ("running", 1)
    assert "Trying again" not in far.logs()


def test_a_signal_sent_while_the_link_is_down_arrives_once(room):
    site = room.up()
    room.join("far")
    job = site.running(before="trap 'echo $((seen += 1)) >> seen' USR1; trap 'exit 0' USR2")
    room.cut("far")
    site.wire.ask("signal", select={"ids": [str(job.id)]}, signal=10, target="main")
    room.sites["far"].out("down")  # so that TCP cannot deliver it after all
    site.out("down")
    room.mend("far")
    site.up()
    room.sites["far"].up()
    eventually(lambda: site.read("seen"), "1\n")

    eventually(lambda: _due(site, job), [])
    site.out("down")
    site.up()
    until(lambda: room.node("far")["reachable"])
    site.wire.ask("signal", select={"ids": [str(job.id)]}, signal=12, target="main")
    assert (job.wait().state, site.read("seen")) == ("completed", "1\n")


def _due(site, job):
    record = site.wire.ask("show", job=str(job.id), raw=True)["record"]
    return list(record["attempts"][-1].get("signals_due", ()))


def test_a_look_up_of_groups_that_hangs_holds_up_nobody_else(room, tmp_path):
    site = room.up()
    room.join("far")
    os.mkfifo(tmp_path / "group")  # to open it blocks
    room.hub.sh(f"mount --bind {tmp_path}/group /etc/group")
    site.prefix = []
    with site.start("submit", "--", "true") as submitter:
        try:
            until(lambda: _is_opening_a_fifo(site.controller_pid()))
            assert site.json("status")["jobs"] == {"running": 0, "pending": 0}
        finally:
            room.hub.sh("umount --lazy /etc/group")
            os.close(os.open(tmp_path / "group", os.O_RDWR))
    assert submitter.returncode == 0
    assert site.api.job(1).wait().state == "completed"


def _is_opening_a_fifo(pid):
    waits = (path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/wchan"))
    return bool({"wait_for_partner", "fifo_open"} & set(waits))
