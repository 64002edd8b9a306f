"""A real cluster's own jobs, replayed on its own nodes."""

import csv
import json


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
