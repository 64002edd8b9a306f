"""One cluster moves from SQLite to PostgreSQL, which then crashes."""

import contextlib
from pathlib import Path

import psutil

from tests.failover.stream import check_each_ran_once
from tests.harness import is_alive, until
from tests.store.server import PASSWORD


def test_a_cluster_moves_and_outlives_its_database(url, postgres, new_site, new_stream):
    site = new_site().up("--cpus", 2, config='[cluster]\nleader_timeout = "1m"')
    survivor, stream = site.running(), new_stream(site)
    stream.go_on()

    _it_moves_with_one_command_that_shows_no_password(site, url)
    stream.go_on()
    pid = site.controller_pid()
    postgres.crash()
    until(lambda: "Cannot use postgresql://" in site.logs())
    postgres.start()
    stream.go_on()

    site.open_gate()
    check_each_ran_once(site, [stream], [survivor])
    (site.dir / "gate").unlink()
    _a_leader_without_the_store_renews_no_lease_even_of_its_own_node(site, postgres)
    assert site.controller_pid() == pid and PASSWORD not in site.logs()


def _it_moves_with_one_command_that_shows_no_password(site, url):
    pid = site.controller_pid()
    wrong = site.refusal("migrate", "-", stdin=url + "x")
    assert "does not exist" in wrong and site.controller_pid() == pid

    moved = site.run("migrate", "-", stdin=url)

    assert moved.returncode == 0 and "The state is now in postgresql://test@" in moved.stderr
    assert not Path(site.home.store).exists()
    assert Path(site.home.store_url).stat().st_mode & 0o777 == 0o600
    exposed = site.refusal("controller", "--store", url, code=2)
    assert "could read the password" in exposed
    shown = [wrong, moved.stderr, exposed, str(site.wire.ask("status"))]
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.environ().get("HEADWAY_HOME") == site.home.path:
                shown += [*process.cmdline(), *process.environ().values()]
    assert PASSWORD not in " ".join(shown)


def _a_leader_without_the_store_renews_no_lease_even_of_its_own_node(site, postgres):
    site.configure('[cluster]\nleader_timeout = "2s"\nnode_timeout = "4s"\nlease = "4s"')
    job = site.running(before="echo $$ >> pids")
    url = site.home.store_location()
    until(lambda: postgres.sql(url, "SELECT seconds FROM leadership") == [(2,)])
    until(lambda: postgres.sql(url, "SELECT 1 FROM records WHERE value LIKE '%\"lease\":4.0%'"))

    postgres.crash()
    until(lambda: not is_alive(site.read("pids").split()[0]))
    postgres.start()

    site.open_gate()
    assert job.wait().exit_code == 0
    assert len(site.read("pids").split()) == 2


def test_a_detached_controller_keeps_its_password(url, new_site):
    site = new_site()
    site.env["PGPASSWORD"] = PASSWORD
    site.up("--store", url.replace(f":{PASSWORD}", ""), "--listen", "127.0.0.1:0")
    assert site.sh("true").wait().state == "completed"
    (node,) = site.home.node_names()
    assert "PGPASSWORD" not in psutil.Process(site.agent_pid(node)).environ()
