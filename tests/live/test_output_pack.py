"""Many tasks' output in a few files."""

import os

from tests.harness import kill, until


def packs(site):
    return sorted((site.dir / "pack").iterdir())


def test_each_task_reads_back_its_own_output_from_a_few_files(site):
    text = 'i=$HEADWAY_TASK_INDEX; [ $i = 7 ] && exit; echo out $i; printf "err $i" > /dev/stderr'
    job = site.sh(text, array="1-300", output_pack="pack")
    assert job.wait().tasks == {"completed": 300}
    assert site.out("logs", f"{job.id}_12") == "out 12\nerr 12"
    assert site.out("logs", f"{job.id}_7") == ""
    assert site.out("logs", job.id) == "".join(f"out {i}\nerr {i}" for i in range(1, 301) if i != 7)
    assert len(packs(site)) < 40 and os.listdir(site.dir) == ["pack"]


def test_output_of_any_size_and_content_comes_back_whole(site):
    data = os.urandom(700_000) + b"\n==> headway job 1 <==\n" + os.urandom(700_000)
    (site.dir / "data").write_bytes(data)
    first = site.sh("cat data", output_pack="pack")
    assert first.wait().state == "completed"
    site.sh("echo next", output_pack="pack").wait()
    site.out("run", "--", "sh", "-c", f"headway logs {first.id} > back")
    assert (site.dir / "back").read_bytes() == data


def test_a_running_jobs_output_can_be_read_and_survives_every_daemon(new_site):
    site = new_site().up("--nodes", 1, "--cpus", 1)
    job = site.running(before="echo before", after="echo after", output_pack="pack")
    until(lambda: site.run("logs", job.id).stdout == "before\n")
    kill(site.agent_pid("n1"))
    kill(site.controller_pid())
    site.open_gate()
    site.up()
    assert job.wait().state == "completed"
    assert site.out("logs", job.id) == "before\nafter\n"


def test_a_lost_attempts_output_ends_where_the_next_jobs_begins(new_site):
    site = new_site().up("--nodes", 1, "--cpus", 1)
    job = site.running(before="echo mine; echo $PPID > parent", output_pack="pack", no_rerun=True)
    until(lambda: site.run("logs", job.id).stdout == "mine\n")
    kill(int(site.read("parent")))
    assert job.wait().state == "node_failed"
    site.sh("echo theirs", output_pack="pack").wait()
    assert len(packs(site)) == 1 and site.out("logs", job.id) == "mine\n"


def test_a_pack_that_cannot_be_used_is_named(site):
    (site.dir / "file").touch()
    ended = site.sh("echo lost", output_pack="file").wait()
    assert ended.state == "failed" and f"{site.dir}/file" in ended.message
    said = site.refusal("submit", "--output-pack=p", "--error=e", "--", "true", code=2)
    assert "Leave out --output and --error" in said

    job = site.sh("echo whole", output_pack="pack")
    job.wait()
    os.truncate(packs(site)[0], 0)
    assert "cut short" in site.refusal("logs", job.id)
