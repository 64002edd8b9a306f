"""Arrays and dependencies."""

import psutil
import pytest

from tests.harness import GATE, eventually


def test_each_index_runs_once_with_a_file_and_an_id_of_its_own(site):
    job = site.sh("echo $HEADWAY_TASK_INDEX; [ $HEADWAY_TASK_INDEX != 4 ]", array="1-7:3,20")
    ended = job.wait()
    assert (ended.state, ended.tasks) == ("failed", {"completed": 3, "failed": 1})
    assert [site.read(f"headway-{job.id}_{n}.out") for n in (1, 20)] == ["1\n", "20\n"]
    assert site.out("logs", job.id) == "1\n4\n7\n20\n"
    tasks = site.json("jobs", job.id, "--tasks")
    assert [task["label"] for task in tasks] == [f"{job.id}_{n}" for n in (1, 4, 7, 20)]
    assert site.json("show", tasks[1]["id"])["exit_code"] == 1
    assert len(site.json("jobs", job.id)) == 1


def test_the_cap_limits_running_tasks_and_can_be_raised(site):
    job = site.sh(GATE, array="1-10%2")
    eventually(lambda: job.info().tasks, {"pending": 8, "running": 2})
    assert job.info().reason == "array-cap"
    job.update(cap=3)
    assert job.info().tasks == {"pending": 7, "running": 3}
    site.open_gate()
    assert job.wait().tasks == {"completed": 10}


def test_single_tasks_can_be_cancelled_held_and_rerun(site):
    job = site.sh("echo $HEADWAY_TASK_INDEX >> ran; [ -e gate ]", array="1-6", hold=True)
    site.out("cancel", f"{job.id}_2", f"{job.id}_[5-6]")
    site.out("release", f"{job.id}_3")
    assert site.api.job(f"{job.id}_3").wait().state == "failed"
    assert site.json("show", f"{job.id}_5")["state"] == "cancelled"
    site.open_gate()
    job.release()
    assert job.wait().tasks == {"completed": 2, "failed": 1, "cancelled": 3}
    job.requeue()
    assert job.wait().tasks == {"completed": 6}
    assert sorted(site.read("ran").split()) == ["1", "2", "3", "3", "4", "5", "6"]
    assert "no job" in site.refusal("cancel", f"{job.id}_7")


def test_ten_million_tasks_are_one_record(site):
    controller = psutil.Process(site.controller_pid())
    before = controller.memory_info().rss
    job = site.sh("true", array="1-10000000", hold=True)
    assert site.json("jobs")[0]["tasks"] == {"pending": 10_000_000}
    job.cancel()
    assert job.wait().tasks == {"cancelled": 10_000_000}
    assert controller.memory_info().rss - before < 20 << 20
    assert site.sh("true").id == job.id + 1


@pytest.mark.parametrize("already_ended", [False, True])
def test_a_failure_meets_any_and_failed_but_cancels_a_chain_of_ok(site, already_ended):
    first = site.sh("exit 1", hold=not already_ended)
    if already_ended:
        first.wait()
    jobs = [site.sh("true", after=f"{kind}:{first.id}") for kind in ("any", "failed", "ok")]
    jobs.append(site.sh("true", after=jobs[-1]))
    if not already_ended:
        assert [job.info().reason for job in jobs] == ["dependency"] * 4
        first.release()
    ended = site.api.wait(jobs)
    assert [each.state for each in ended] == ["completed", "completed", "cancelled", "cancelled"]
    assert ended[2].cause == "dependency" and f"job {first.id}" in ended[2].message


def test_a_dependency_on_an_array_waits_for_its_last_task(site):
    array = site.sh(f"[ $HEADWAY_TASK_INDEX = 1 ] && exit; {GATE}", array="1-2", hold=True)
    whole, task = (site.sh("true", after=each) for each in (array, f"{array.id}_1"))
    array.release()
    assert task.wait().state == "completed"
    assert whole.info().state == "pending"
    site.open_gate()
    assert whole.wait().state == "completed"


def test_a_dependency_on_nothing_or_in_a_circle_is_refused(site):
    assert "no job 999999999" in site.refusal("submit", "--after", 999999999, "--", "true")
    first = site.sh("true", hold=True)
    second = site.sh("true", after=first)
    assert "itself" in site.refusal("update", first.id, "--after", second.id)
