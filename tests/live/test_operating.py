"""Starting, stopping and configuring a cluster, and taking nodes in and out."""

import os
import socket
import subprocess
import tomllib
from pathlib import Path

from tests.harness import Site, eventually, is_alive


def test_run_starts_a_personal_cluster_once_however_many_ask(new_site):
    site = new_site()
    assert "headway up" in site.refusal("jobs")
    how = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL}
    clients = [site.start("run", "--", "echo", "hello", **how) for _ in range(3)]
    said = [client.communicate() for client in clients]
    assert [out for out, _ in said] == ["hello\n"] * 3
    assert any("started a personal cluster" in errors for _, errors in said)
    (node,) = site.api.nodes()
    assert node.name == socket.gethostname().split(".")[0]
    assert os.stat(site.home.path).st_mode & 0o077 == 0


def test_up_remembers_its_options_and_down_stops_every_daemon(new_site, tmp_path):
    site = new_site().up("--nodes", 2, "--cpus", 3, "--memory", "1G")
    status = site.json("status")
    pids = [status["controller"]["pid"], *(agent["pid"] for agent in status["agents"])]
    assert len(pids) == 3 and all(map(is_alive, pids))
    site.up()
    assert site.json("status") == status
    job = site.running()
    site.out("down", "--cancel")
    assert not any(map(is_alive, pids))
    site.up()
    assert job.info().state == "cancelled"
    assert [(n.name, n.cpus, n.memory) for n in site.api.nodes()] == [
        ("n1", 3, 1 << 30),
        ("n2", 3, 1 << 30),
    ]
    site.up("--nodes", 1, "--cpus", 5)
    assert [(node.name, node.cpus) for node in site.api.nodes()] == [("n1", 5)]


def test_a_home_may_be_far_longer_than_a_socket_path(tmp_path):
    site = Site(tmp_path / ("long " * 30))
    try:
        assert site.out("run", "--", "echo", "hello") == "hello\n"
    finally:
        site.close()


def test_a_store_refuses_a_controller_on_another_host(new_site):
    site = new_site().up("--nodes", 0)
    site.out("down")
    (Path(site.home.store).parent / "host").write_text("elsewhere\n")
    assert "belongs on elsewhere" in site.refusal("up")


def test_config_is_checked_applied_and_shown(site):
    (site.dir / "bad.toml").write_text('[scheduler]\nbackfil = "none"\n')
    for action in ("check", "apply"):
        said = site.refusal("config", action, "bad.toml", code=2)
        assert "scheduler.backfil" in said and "'backfill'" in said
    assert site.json("config", "show")["scheduler"]["backfill"] == "easy"

    good = (
        '\ufeff[scheduler]\r\nbackfill = "conservative"\r\n[partitions.p]\r\nnodes = "n[1-2]"\r\n'
    )
    (site.dir / "good.toml").write_bytes(good.encode())
    site.out("config", "apply", "good.toml")
    shown = site.out("config", "show")
    assert tomllib.loads(shown)["scheduler"]["backfill"] == "conservative"
    (site.dir / "shown.toml").write_text(shown)
    site.out("config", "apply", "shown.toml")
    assert site.out("config", "show") == shown
    os.unlink(site.home.config)


def test_drain_resume_and_down(site):
    job = site.running(on="n1")
    site.out("node", "drain", "n1", "--reason", "new disk")
    (node,) = site.json("nodes", "n1")
    assert (node["state"], node["reason"], node["jobs"]) == ("draining", "new disk", [job.id])
    assert "still has jobs" in site.refusal("node", "remove", "n1")
    site.out("node", "down", "n1")
    eventually(lambda: job.info().state, "pending")
    assert "n1" in site.out("why", job.id)
    site.out("node", "resume", "n1")
    site.open_gate()
    assert job.wait().attempt == 2
    assert "Did you mean" in site.refusal("node", "drain", "n11")


def test_a_login_node_passes_commands_on_until_it_is_removed(new_site):
    site, login = new_site().up("--nodes", 1), new_site()
    assert "--listen" in site.refusal("invite")
    site.up("--listen", "127.0.0.1:0")
    token = site.out("invite").split()[1]
    assert "already has a node" in login.refusal("join", token, "--name", "n1")
    assert "not a complete token" in login.refusal("join", token[:40], code=2)
    login.out("join", "-", "--name", "login", "--cpus", 0, stdin=token)
    assert login.out("run", "--", "printenv", "HEADWAY_NODE") == "n1\n"
    agent = login.agent_pid("login")
    site.out("node", "remove", "login")
    eventually(lambda: is_alive(agent), False)


def test_the_daemons_run_in_the_foreground(new_site):
    site = new_site()
    with site.start("controller") as controller:
        eventually(lambda: site.json("status")["controller"]["answers"], True)
        assert "already running" in site.refusal("controller")
        with site.start("agent") as agent:
            eventually(lambda: len(site.api.nodes()), 1)
            assert site.out("run", "--", "echo", "hello") == "hello\n"
            agent.terminate()
        controller.terminate()
    assert (agent.returncode, controller.returncode) == (0, 0)
