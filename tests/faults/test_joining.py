"""Another machine joins with the line that `invite` prints, and with nothing less."""

import os
import subprocess
import time

import msgspec
import pytest
import zmq

from headway.protocol import invitation
from tests.faults.machines import CONTROLLER_ADDRESS, needs_namespaces
from tests.harness import until

pytestmark = needs_namespaces


def test_an_agent_in_another_network_namespace_joins_and_runs_jobs(room):
    site, far = room.up(), room.plug_in("far")
    line = f"{site.out('invite').strip()} --name far --cpus 2"
    subprocess.run([*far.prefix, "sh", "-c", line], env=far.env, check=True)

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


def test_the_printed_line_puts_the_token_in_no_programs_arguments(room, tmp_path):
    line = room.up().out("invite")
    (tmp_path / "headway").write_text('#!/bin/sh\necho "$@"; /bin/cat\n')
    (tmp_path / "headway").chmod(0o755)
    said = subprocess.check_output(["/bin/sh"], input=line, env={"PATH": tmp_path}, text=True)
    arguments, token = said.splitlines()
    assert arguments == "join -" and invitation.read(token).controllers


def _with_hosts(machine, directory, text):
    (directory / f"hosts.{machine.pid}").write_text(f"127.0.0.1 localhost\n{text}\n")
    machine.sh(f"mount --bind {directory}/hosts.{machine.pid} /etc/hosts")


def test_a_name_that_debian_lists_as_loopback_is_reached_from_elsewhere(room, tmp_path):
    far = room.plug_in("far")
    _with_hosts(room.hub, tmp_path, "127.0.1.1 head")
    room.site.up("--nodes", 0, "--listen", "head:7117")

    _with_hosts(room.machines["far"], tmp_path, "127.0.1.1 head")
    assert "head means this machine" in far.refusal("join", room.token())
    (tmp_path / f"hosts.{room.machines['far'].pid}").write_text(f"{CONTROLLER_ADDRESS} head\n")
    room.join("far")
    assert room.site.out("run", "--", "printenv", "HEADWAY_NODE") == "far\n"


@pytest.mark.parametrize("listen", ["head:7117", "[2001:db8::1]:7117"])
def test_a_network_with_only_ipv6(room, tmp_path, listen):
    room.plug_in("far")
    for machine, cable, end in ((room.hub, "to-far", 1), (room.machines["far"], "cable", 2)):
        machine.sh(
            f"ip -4 address flush {cable}; ip address add 2001:db8::{end}/64 dev {cable} nodad"
        )
        _with_hosts(machine, tmp_path, "2001:db8::1 head")
    site = room.site.up("--name", "near", "--listen", listen)
    room.join("far")
    said = site.out("run", "--nodes", 2, "--", "printenv", "MASTER_ADDR").split()
    assert said == [listen.removesuffix(":7117").strip("[]")] * 2
    assert room.node("far")["address"] == "2001:db8::2"


def test_cloned_machines_with_the_same_path_and_inode_both_show(room):
    site = room.up()
    room.join("a", "b")
    for machine in room.machines.values():
        machine.mount_disk(site.dir / "local", "1M")
    job = site.sh("stat -c %i out", nodes=2, chdir=site.dir / "local", output="out")
    job.wait()
    first, second = site.out("logs", job.id).split()
    assert first == second
