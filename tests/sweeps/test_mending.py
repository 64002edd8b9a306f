"""Running jobs again with changes, and what follows them."""

import pytest

from headway.model.errors import Invalid, Refused
from tests.harness import GATE, eventually, until

M = 1 << 20


def test_a_requeue_changes_the_request_or_nothing(site):
    job = site.sh('echo "[$FIX]"; test -n "$FIX"', memory="100M", time="1h")
    job.wait()
    with pytest.raises(Refused, match="memory"):
        job.requeue(memory="1T", env={"FIX": "no"})
    assert (job.info().state, job.info().attempt) == ("failed", 1)
    job.requeue(memory="200M", time="2h", env={"FIX": "yes"})
    assert job.wait().state == "completed"
    given = [(each["memory"], each["time_limit"]) for each in job.info().attempts]
    assert given == [(100 * M, 3600), (200 * M, 7200)]
    assert job.logs() == "[]\n[yes]\n"
    assert f"attempt 2 of job {job.id}" in site.run("logs", job.id).stderr


def test_filters_find_ended_jobs_and_the_failed_tasks_of_a_live_array(site):
    name = site.dir.name
    failed, fine = site.sh("test -e mended", name=name), site.sh("true", name=name)
    text = f'test "$HEADWAY_TASK_INDEX" = 1 || exec test -e mended\n{GATE}'
    array = site.sh(text, array="1-2", name=name)
    site.api.wait([failed, fine, f"{array.id}_2"])
    until(lambda: array.info().tasks.get("running"))
    (node,) = site.api.job(f"{array.id}_1").info().nodes
    assert [each.id for each in site.api.jobs(node=node)] == [array.id]
    assert site.api.jobs(node={"n1": "n2", "n2": "n1"}[node]) == []
    (site.dir / "mended").touch()
    assert "Requeued 2 jobs" in site.run("requeue", "--name", name, "--state", "failed").stderr
    site.open_gate()
    ended = site.api.wait([failed, fine, f"{array.id}_1", f"{array.id}_2"])
    assert [(each.state, each.attempt) for each in ended] == [
        ("completed", n) for n in (2, 1, 1, 2)
    ]


def test_downstream_follows_task_by_task_and_leaves_the_rest(site):
    first = site.sh('test -e mended -o "$HEADWAY_ITEM" = a', each=["a", "b"], hold=True)
    second = site.sh(
        'echo "$HEADWAY_ITEM" >> order', each=["a", "b"], after=f"same-index:{first.id}"
    )
    third = site.sh("echo third >> order", after=second, array="1-2")
    last = site.sh("echo last >> order", after=third)
    unwanted = site.sh("true", after=first)
    unwanted.cancel()
    first.release()
    assert site.api.wait([second, last])[1].cause == "dependency"
    (site.dir / "mended").touch()
    first.requeue(failed=True, downstream=True, memory="100M")
    assert (last.wait().state, last.info().memory) == ("completed", 0)
    assert site.read("order").split() == ["a", "b", "third", "third", "last"]
    assert unwanted.info().state == "cancelled"


def test_tasks_that_never_started_get_the_changes_too(site):
    array = site.sh('echo "$X"', array="1-3", hold=True, env={"X": "old"})
    site.out("cancel", f"{array.id}_[2-3]")
    site.out("requeue", f"{array.id}_[2-3]", "--env", "X=new")
    array.release()
    array.wait()
    assert array.logs() == "old\nnew\nnew\n"


def test_a_job_that_is_cancelled_while_it_waits_again_keeps_its_attempt(site):
    job = site.sh("true")
    job.wait()
    before = job.info().attempts
    job.requeue(hold=True)
    job.cancel()
    after = job.info()
    assert (after.state, after.exit_code, after.started_at) == ("cancelled", None, None)
    assert after.attempts == before and "completed" in site.out("show", job.id)


def test_the_script_is_shown_refreshed_and_resubmitted(site):
    (script := site.dir / "a.sh").write_text('echo old "$@" "$X$Y"\n')
    job = site.api.submit(["x", "y"], script=script, chdir=site.dir, env={"X": "1"}, retries=2)
    job.wait()
    assert f"{script} x y\n" in site.out("show", job.id)
    script.write_text('echo new "$@" "$X$Y"\n')
    assert site.out("show", "--script", job.id).startswith("echo old")
    assert "--refresh takes the new" in site.run("requeue", job.id).stderr
    job.wait()
    fresh = job.resubmit(refresh=True, cpus=2, env={"Y": "2"})
    assert (fresh.wait().cpus, fresh.info().request) == (2, {"retries": 2})
    assert (job.logs(), fresh.logs()) == ("old x y 1\n" * 2, "new x y 12\n")
    swept = job.resubmit(each=["a", "b"])
    assert swept.wait().tasks == {"completed": 2} and len(list(site.dir.glob("*.out"))) == 4


def test_a_resubmitted_task_keeps_its_item(site):
    array = site.api.submit(["echo", "{item}"], each=["a", "b"], chdir=site.dir)
    array.wait()
    again = site.api.job(f"{array.id}_2").resubmit()
    again.wait()
    assert again.logs() == "b\n"


def test_a_shell_and_more_time_for_a_running_job(site):
    job = site.running(time="1h")
    said = site.out("shell", job.id, stdin="echo $HEADWAY_JOB_ID $PWD")
    assert said == f"{job.id} {site.dir}\n"
    site.out("update", job.id, "--time", "+5m")
    job.update(time="-1m")
    eventually(lambda: job.info().time_limit, 3840)
    with pytest.raises(Refused, match="is running"):
        job.requeue(cpus=2)
    assert "still running" in site.refusal("wait", job.id, "--timeout", "0", code=124)


def test_a_refresh_obeys_edited_option_lines_or_is_refused(site):
    (script := site.dir / "a.sh").write_text("#HEADWAY --memory 100M --time 1h\necho $X\n")
    job = site.api.submit(script=script, chdir=site.dir, time="2h")
    job.wait()
    script.write_text("#HEADWAY --memory 200M --time 1h --cpus 2 --env X=1\necho $X\n")
    fresh = job.resubmit(refresh=True)
    site.out("requeue", job.id, "--refresh", "--cpus", 1)
    got = [(each.memory, each.time_limit, each.cpus) for each in site.api.wait([fresh, job])]
    assert got == [(200 * M, 7200, 2), (200 * M, 7200, 1)]
    assert (fresh.logs(), job.logs()) == ("1\n", "\n1\n")

    script.write_text("#HEADWAY --retries 3\ntrue\n")
    with pytest.raises(Invalid, match="another --retries"):
        job.requeue(refresh=True)
    assert job.resubmit(refresh=True).info().request == {"retries": 3}
    script.write_text("#SBATCH --mem=1G\ntrue\n")
    for again in (job.requeue, job.resubmit):
        with pytest.raises(Invalid, match="lines for sbatch or qsub have changed"):
            again(refresh=True)
    assert job.info().attempt == 2
