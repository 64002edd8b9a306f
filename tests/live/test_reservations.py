"""Reserving whole nodes, now and for later."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import headway
from tests.harness import eventually


def test_reserve_take_in_parts_and_free_with_a_dead_main_node(new_site):
    cluster = new_site().up("--nodes", 5, "--cpus", 1).api
    reservation = cluster.reserve(nodes=3)
    assert (reservation.main, cluster.available_nodes()) == ("n1", 2)
    with pytest.raises(headway.Refused):
        cluster.reserve(nodes=3)
    assert (reservation.take(2), reservation.remaining) == (["n1", "n2"], 1)
    with pytest.raises(headway.Refused):
        reservation.take(2)
    assert (reservation.take(1), reservation.remaining) == (["n3"], 0)
    reservation.free(main_dead=True)
    reservation.free()
    assert cluster.available_nodes() == 4
    assert cluster.nodes("n1")[0].state == "down"


def test_only_the_holders_jobs_run_there_and_freeing_ends_them(site):
    with site.api.reserve(nodes=2) as reservation:
        outsider = site.sh("true")
        insider = site.running(nodes=2, reservation=reservation)
        assert outsider.info().reason == "reservation"
    assert [job.state for job in site.api.wait([insider, outsider])] == ["cancelled", "completed"]


def test_of_those_who_race_for_the_last_nodes_one_wins(site):
    def attempt(_):
        try:
            return site.api.reserve(nodes=2)
        except headway.Refused:
            return None

    with ThreadPoolExecutor(8) as pool:
        (winner,) = filter(None, pool.map(attempt, range(8)))
    winner.free()


def test_a_killed_holders_nodes_come_back(site):
    site.configure('[cluster]\nclient_lease = "3s"')
    program = "import headway; r = headway.connect().reserve(2); print(r.main, flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program], env=site.env, **pipes) as holder:
        assert (holder.stdout.readline(), site.api.available_nodes()) == (b"n1\n", 0)
        holder.kill()
    eventually(site.api.available_nodes, 2)


def test_the_command_holds_nodes_while_another_runs(site):
    inner = "headway run --reservation $HEADWAY_RESERVATION -- printenv HEADWAY_NODE"
    assert site.out("reserve", "--on", "n2", "--", "sh", "-c", inner) == "n2\n"
    assert site.json("reservations") == []


def test_no_job_runs_into_a_maintenance_window(site):
    window = int(site.out("reserve", "--maintenance", "--begin", "+10m", "--time", "1h"))
    assert "(maintenance)" in site.out("reservations")
    long, endless = site.sh("true", time="11m"), site.sh("true")
    assert site.sh("true", time="5m").wait().state == "completed"
    assert [job.info().state for job in (long, endless)] == ["pending", "pending"]
    assert long.why().expected_start == pytest.approx(site.api.reservations()[0].ends_at)
    site.out("reserve", "--free", window)
    assert {job.state for job in site.api.wait([long, endless])} == {"completed"}
