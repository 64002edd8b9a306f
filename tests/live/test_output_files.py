"""A default name never costs another job its output, and `logs` finds what a job has written."""

import subprocess

import pytest

from tests.harness import GATE, eventually


def next_id(site):
    return site.sh("true", output="/dev/null").wait().id + 1


def test_two_clusters_in_one_directory_keep_their_own_output(new_site):
    first, second = new_site().up(), new_site().up()
    second.dir = first.dir
    (first.dir / "script").write_text("#!/bin/sh\necho $WHO\n")
    for site, who in ((first, "first"), (second, "second")):
        env = site.env | {"WHO": who}
        site.out("submit", "script", env=env)
        sbatch = [f"{site.home.path}/bin/sbatch", "--quiet", "script"]
        subprocess.run(sbatch, cwd=site.dir, env=env, check=True)
        site.out("submit", "--array", "7", "script", env=env)
        site.out("wait", 1, 2, 3)

    for site, who in ((first, "first"), (second, "second")):
        assert [site.out("logs", job) for job in (1, 2, 3)] == [f"{who}\n"] * 3
    assert {path.name: path.read_text() for path in first.dir.glob("*.out")} == {
        f"{stem}{unique}.out": f"{who}\n"
        for stem in ("headway-1", "slurm-2", "headway-3_7")
        for unique, who in (("", "first"), (".2", "second"))
    }
    assert second.json("show", 1)["output"] == f"{first.dir}/headway-1.2.out"
    said = subprocess.check_output(
        [f"{second.home.path}/bin/scontrol", "show", "job", "2"], env=env
    )
    assert f"StdOut={first.dir}/slurm-2.2.out".encode() in said


@pytest.mark.parametrize("options", [{}, {"procs": 2}, {"nodes": 2}], ids=str)
def test_every_rank_and_attempt_keeps_to_the_file_that_the_job_has_made(site, options):
    number = next_id(site)
    for unique in ("", ".2"):
        (site.dir / f"headway-{number}{unique}.out").write_text("another's")
    job = site.sh(f"echo $HEADWAY_ATTEMPT; {GATE}", **options)
    ranks = 2 if options else 1
    eventually(lambda: site.run("logs", job.id).stdout, "1\n" * ranks)
    site.out("requeue", job.id)
    eventually(lambda: site.read(f"headway-{number}.3.out"), "1\n" * ranks + "2\n" * ranks)
    assert site.read(f"headway-{number}.out") == site.read(f"headway-{number}.2.out") == "another's"
    assert len(list(site.dir.glob("*.out"))) == 3


def test_a_path_may_have_fields_that_only_the_node_knows(site):
    job = site.sh("echo hello", output="o-{size}-{node_cpus}-{started_at}.out", hold=True)
    assert site.json("show", job.id)["output"].endswith("/o-{size}-{node_cpus}-{started_at}.out")
    site.out("release", job.id)
    job.wait()
    (path,) = site.dir.glob("o-1-1-*.out")
    assert (site.out("logs", job.id), site.json("show", job.id)["output"]) == ("hello\n", str(path))


def test_a_job_that_is_renamed_keeps_its_output(site):
    job = site.running(before="echo hello", name="before", output="{name}.out")
    site.out("update", job.id, "--name", "after")
    eventually(lambda: site.out("logs", job.id), "hello\n")
    site.open_gate()
    job.wait()
    assert site.out("logs", job.id) == "hello\n"
    assert site.json("show", job.id)["output"] == f"{site.dir}/before.out"
