"""`--notify COMMAND`."""

from tests.harness import eventually, until

TELL = 'echo "$HEADWAY_JOB_ID $HEADWAY_JOB_STATE $HEADWAY_EXIT_CODE" >> told'


def test_it_runs_in_the_jobs_directory_and_environment_and_a_name_stays_text(site):
    notice = 'echo "$HEADWAY_JOB_NAME $HEADWAY_JOB_STATE $MINE" > told'
    site.out("submit", "--name", "$(id)", "--notify", notice, "--", "true", env={"MINE": "x"})
    eventually(lambda: site.read("told"), "$(id) completed x\n")


def test_it_runs_once_for_each_job_however_that_ends(site):
    retried = site.sh("exit 3", retries=2, notify=TELL)
    array = site.sh("true", array="1-5", notify=TELL)
    stranded = site.sh("true", after=retried, notify=TELL)
    timed_out = site.sh("sleep 60", time=0.2, notify=TELL)
    expected = {
        f"{retried.id} failed 3",
        f"{array.id} completed ",
        f"{stranded.id} cancelled ",
        f"{timed_out.id} timeout 143",
    }
    eventually(lambda: sorted(site.read("told").splitlines()), sorted(expected))


def test_its_failure_is_logged_and_costs_the_job_nothing(site):
    job = site.sh("true", notify="exit 57")
    until(lambda: "ended with status 57" in site.logs())
    assert job.info().state == "completed"
    assert [node.state for node in site.api.nodes()] == ["up", "up"]
