"""Native commands for a running job, jobs of unlike parts, and partitions."""

import subprocess

from tests.harness import GATE, PATIENCE, eventually, kill, until


def test_processes_are_listed_told_and_sent_a_file(site):
    job = site.running(before="echo $$ >pid", output="log")
    assert site.read("pid").strip() in site.out("ps", job.id).split()
    assert int(site.read("pid")) in [each["pid"] for each in site.json("ps", job.id)]
    site.out("tell", job.id, "save\x1b[2J", "now")
    until(lambda: "now" in site.read("log"))
    assert "\x1b" not in site.read("log")
    site.out("copy", job.id, "pid", site.dir / "copy")
    assert site.read("copy") == site.read("pid")
    assert "exists" in site.refusal("copy", job.id, "pid", site.dir / "copy")
    site.open_gate()
    job.wait()
    assert "not running" in site.refusal("ps", job.id)


def test_an_onlooker_sees_the_output_and_types(site):
    script = f"echo $HEADWAY_JOB_ID; read word; echo got $word; {GATE}"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with site.start("run", "--", "sh", "-c", script, **pipes) as run:
        job = run.stdout.readline()
        with site.start("attach", job.strip(), **pipes) as onlooker:
            assert onlooker.stdout.readline() == job
            print("this", file=onlooker.stdin, flush=True)
            assert onlooker.stdout.readline() == run.stdout.readline() == "got this\n"
            site.open_gate()
            assert onlooker.wait(PATIENCE) == run.wait(PATIENCE) == 0


def test_parts_get_nodes_and_sizes_of_their_own(site):
    words = ["--cpus", 4, "--part", "procs=3 cpus=1", "--label", "--", "printenv", "HEADWAY_NODE"]
    assert sorted(site.out("run", *words).splitlines()) == ["0: n1", "1: n2", "2: n2", "3: n2"]
    assert site.refusal("submit", "--part", "cpus=1", "--part", "cpus=1", "--", "true")


def test_a_job_gives_a_node_back_and_a_paused_partition_says_why(new_site):
    site = new_site().up("--nodes", 2, "--cpus", 1)
    (site.dir / "job.sh").write_text(f"#!/bin/sh\ntouch started\n{GATE}")
    job = site.api.job(site.out("submit", "--nodes", 2, "job.sh").strip())
    until((site.dir / "started").exists)
    site.out("partition", "main", "--state", "paused")
    waiting = site.sh("true")
    site.out("update", job.id, "--nodes", 1)
    eventually(lambda: "starts no jobs" in site.out("why", waiting.id), True)
    kill(site.controller_pid())
    site.up()
    assert [each["state"] for each in site.json("partition")] == ["paused"]
    site.out("partition", "main", "--state", "open")
    assert waiting.wait(timeout=PATIENCE).state == "completed"
    site.open_gate()
    assert job.wait(timeout=PATIENCE).state == "completed"
