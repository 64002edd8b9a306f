"""`headway backup` and `restore`, on clusters that are at work."""

import os
import stat
import threading
from pathlib import Path

from tests.harness import eventually, is_alive, kill, until


def states(site):
    return {job.id: (job.state, job.reason) for job in site.api.jobs(all=True)}


def test_a_restore_keeps_what_still_runs_and_runs_nothing_again_unasked(new_site):
    site = new_site().up("--nodes", 1, "--cpus", 4)
    done = site.sh("true").wait()
    lasting = site.running(after="exit 3")
    brief = site.sh("echo ran >> brief; until [ -e go ]; do sleep 0.05; done", no_rerun=True)
    array = site.sh("echo ran >> tasks", array="1-2", after=[brief.id])
    until(lambda: site.read("brief"))
    token = site.wire.ask("new-token", seconds=3600)["id"]
    site.out("backup", "saved")
    saved = (site.dir / "saved").read_bytes()
    assert stat.S_IMODE((site.dir / "saved").stat().st_mode) == 0o600

    site.wire.ask("revoke-token", id=token)
    (site.dir / "go").touch()
    assert array.wait().state == "completed"
    later = site.running(before="echo $$ > later")
    assert "--force" in site.refusal("restore", "saved")
    assert "3 jobs held" in site.run("restore", "saved", "--force").stderr

    until(lambda: not is_alive(site.read("later")))
    held = ("pending", "held")
    eventually(lambda: [states(site)[job.id] for job in (brief, array)], [held, held])
    assert list(states(site)) == [done.id, lasting.id, brief.id, array.id]
    assert "restored from a backup" in site.out("show", brief.id)
    assert site.wire.ask("tokens")["tokens"] == []
    assert site.sh("true").wait().id > later.id + 100_000_000
    site.open_gate()
    ended = lasting.wait()
    assert (ended.exit_code, ended.attempt) == (3, 1)
    assert (site.read("brief"), site.read("tasks")) == ("ran\n", "ran\nran\n")

    site.out("release", brief.id, array.id)
    assert (array.wait().state, brief.wait().attempt) == ("completed", 2)
    assert (site.dir / "saved").read_bytes() == saved
    assert len(list(Path(site.home.store).parent.glob("replaced-*.db"))) == 1


def test_a_backup_amid_submissions_is_one_moment_and_revives_a_damaged_store(new_site):
    site = new_site().up("--nodes", 1, "--cpus", 2)
    enough, acknowledged = threading.Event(), []

    def submit():
        while not enough.wait(0.01):
            acknowledged.append(site.sh("true", hold=True).id)

    submitter = threading.Thread(target=submit)
    submitter.start()
    try:
        before = until(lambda: list(acknowledged))
        site.out("backup", "saved")
    finally:
        enough.set()
        submitter.join()
    kill(site.controller_pid())
    Path(f"{site.home.store}-wal").unlink()
    Path(site.home.store).write_bytes(os.urandom(8192))

    assert "headway up" in site.run("restore", "saved", "--force").stderr
    found = list(states(site.up()))
    assert found == acknowledged[: len(found)]
    assert len(found) >= len(before)
    assert site.sh("true").wait().id == found[-1] + 100_000_001


def test_a_file_that_is_no_whole_backup_changes_nothing(site):
    job, controller = site.running(), site.controller_pid()
    site.out("backup", "saved")
    whole = (site.dir / "saved").read_bytes()
    for content in (b"", b"[cluster]\n" * 100, whole[: len(whole) // 2]):
        (site.dir / "bad").write_bytes(content)
        assert "bad is damaged, or is no backup" in site.refusal("restore", "bad", "--force")
    assert "exists already" in site.refusal("backup", "saved")
    assert "No such file or directory" in site.refusal("backup", "missing/saved")

    assert (job.info().state, site.controller_pid()) == ("running", controller)
    assert not [*site.dir.glob(".headway-*"), *Path(site.home.store).parent.glob(".headway-*")]


def test_a_cluster_in_postgresql_is_restored_into_an_empty_database(new_site, postgres, url):
    site = new_site().up("--nodes", 1, "--cpus", 2, "--store", url)
    lasting = site.running(after="exit 3")
    site.out("backup", "saved")
    later = site.sh("true").wait()

    assert "--store" in site.refusal("restore", "saved", "--force")
    assert "already holds a cluster" in site.refusal("restore", "saved", "--force", "--store", url)
    site.out("restore", "saved", "--force", "--store", postgres.new_database())
    site.open_gate()

    assert lasting.wait().exit_code == 3
    assert list(states(site)) == [lasting.id]
    assert site.sh("true").wait().id > later.id + 100_000_000
