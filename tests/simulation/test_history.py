"""A real cluster's own jobs, replayed on its own nodes."""

import csv
import json

from headway import JobSpec


def test_what_a_change_would_have_done_to_the_jobs_that_ran(new_site):
    site = new_site().up("--nodes", 2, "--cpus", 2, "--memory", "1G", "--gpus", 1)
    assert "No job has run" in site.refusal("simulate", "--history", "1d", code=2)
    jobs = [site.sh("sleep 0.2", cpus=2, gpus=1, on="n2"), site.sh("sleep 0.1", array="1-3%1")]
    site.api.wait(jobs, timeout=60)
    site.sh("true", hold=True).cancel()
    (site.dir / "same.toml").write_text("")
    (site.dir / "strict.toml").write_text("sharing.each_user.max = { cpus = 1 }")

    site.out("simulate", "--history", "1d", "--config", "same.toml", "--csv", "jobs.csv")
    done = site.run("simulate", "--history", "1d", "--compare", "same.toml,strict.toml", "--json")

    single, *tasks = csv.DictReader(site.read("jobs.csv").splitlines())
    assert (single["job_id"], single["nodes"], single["allocated_resources"]) == ("1", "n2", "2-3")
    assert float(single["execution_time"]) >= 0.2
    assert [task["job_id"] for task in tasks] == ["2_1", "2_2", "2_3"]
    # The array's cap kept its tasks apart, and does so in the replay.
    assert float(tasks[2]["starting_time"]) >= float(tasks[0]["starting_time"]) + 0.2
    same, strict = json.loads(done.stdout)
    assert (same["jobs"], same["nodes"], same["skipped"]) == (4, 2, {"never-started": 1})
    assert (strict["jobs"], strict["skipped"]) == (3, {"never-started": 1, "over-limit": 1})
    assert "running cluster's 2 nodes" in done.stderr


def test_the_cluster_as_it_runs_is_compared_with_what_happened(new_site):
    config = 'partitions.gpu.nodes = "n1"\nqueues.lab = {}\nnodes.n1.attributes.rack = "a"'
    site = new_site().up("--nodes", 2, "--cpus", 2, "--gpus", 1, config=config)
    asked = {"gpus": 1, "partition": "gpu", "queue": "lab", "require": "rack=a"}
    first, second = site.api.submit_many([JobSpec(["true"], chdir=site.dir, **asked)] * 2)
    third = site.sh("true", after=first)
    site.api.wait([first, second, third], timeout=60)

    same = site.json("simulate", "--history", "1d")
    larger = site.json("simulate", "--history", "1d", "--add-nodes", "n1:1")
    smaller = site.json("simulate", "--history", "1d", "--remove-nodes", "n1")

    lab = same["by_queue"]["lab"]
    assert (same["policy"], same["nodes"], same["actual"]["jobs"]) == ("current", 2, 3)
    assert lab["actual"]["jobs"] == 2 and lab["actual"]["max_wait"] > 0
    assert lab["simulated"]["max_wait"] > 0  # there is one card for the two of them
    assert list(same["by_user"]) == [first.info().user]
    assert (larger["nodes"], larger["max_wait"]) == (3, 0)
    assert smaller["skipped"] == {"never-fits": 2}
    said = site.out("simulate", "--history", "1d", "--compare", "default,fcfs")
    assert said.split()[:3] == ["actual", "default", "fcfs"] and "by queue:" in said
    assert "no node 'n7'" in site.refusal("simulate", "--history", "1d", "--add-nodes=n7:1", code=2)
