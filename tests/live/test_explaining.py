"""`why` and `--dry-run`, and policies that change under running jobs."""

import pytest


@pytest.mark.parametrize("order", ["fifo", "predictive"])
@pytest.mark.parametrize("backfill", ["easy", "conservative"])
def test_why_gives_the_cause_the_start_and_what_would_help(new_site, order, backfill):
    site = new_site().up("--nodes", 2, "--cpus", 4)  # with no history to predict from
    site.configure(f'[scheduler]\norder = "{order}"\nbackfill = "{backfill}"')
    first = site.running(nodes=2, cpus=3, time="1h")
    wide = site.sh("true", nodes=2, cpus=4, time="1h", priority=1)
    told = wide.why()
    assert [cause["code"] for cause in told.causes] == ["resources"]
    assert told.expected_start == pytest.approx(first.info().started_at + 3600, abs=5)
    assert {"option": "cpus", "value": 1}.items() <= told.changes[0].items()
    assert "{at}" not in site.out("why", wide.id)

    late = site.sh("true")
    told = late.why()
    assert f"job {wide.id}" in told.causes[0]["message"]
    (change,) = [each for each in told.changes if each["option"] == "time"]
    late.update(time=change["value"] - 60)
    assert late.wait().state == "completed"


def test_why_names_holds_dependencies_and_begin_times_together(site):
    first = site.sh("true", hold=True)
    job = site.sh("true", hold=True, after=first, begin="+1h")
    told = site.json("why", job.id)
    assert [cause["code"] for cause in told["causes"]] == ["held", "dependency", "begin"]
    assert told["expected_start"] is None


def test_a_dry_run_names_the_hosts_and_submits_nothing(site):
    running = site.running(cpus=4, on="n1", time="1h")
    assert site.out("submit", "--dry-run", "--", "true") == "The job would start now on n2.\n"
    assert "Expected start" in site.out("submit", "--dry-run", "--nodes", 2, "--", "true")
    assert site.sh("true").id == running.id + 1


def test_a_new_policy_takes_effect_without_a_restart(site):
    site.configure('[scheduler]\norder = "fifo"\nbackfill = "none"')
    site.running(nodes=2, cpus=3, time="1h")
    site.sh("true", nodes=2, cpus=4, time="1h")
    short = site.sh("true", time="1m")
    assert short.info().state == "pending"
    site.configure('[scheduler]\norder = "fifo"\nbackfill = "easy"')
    assert short.wait().state == "completed"
