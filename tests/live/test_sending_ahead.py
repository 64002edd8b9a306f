"""Short tasks are sent ahead to busy slots, and every rule still holds."""

import sys

import pytest

from tests.harness import GATE, eventually, is_alive, kill, until

RECORD = "echo $HEADWAY_TASK_INDEX >> ran"
QUIET = {"output": "/dev/null"}


@pytest.fixture
def small(new_site):
    return new_site().up("--nodes", 1, "--cpus", 2)


def ran(site):
    return list(map(int, site.read("ran").split()))


def assigned(site, job):
    tasks = site.wire.pages(
        select={"ids": [job.label], "states": ["pending"]}, tasks=True, raw=True
    )
    return [task["index"] for task in tasks if "assigned" in task["record"]]


def flowing(site, text=RECORD, **options):
    """An endless array, once some of its tasks are waiting at the node."""
    job = site.sh(text, array="1-1000000", **QUIET, **options)
    until(lambda: assigned(site, job))
    return job


def settled(job):
    until(lambda: "running" not in job.info().tasks)
    return job.info().tasks


def test_after_hold_or_cancel_has_replied_no_further_task_starts(small):
    job = flowing(small)
    job.hold()
    tasks = job.info().tasks
    begun = sum(tasks.get(state, 0) for state in ("running", "completed"))
    assert assigned(small, job) == []
    assert settled(job)["completed"] == begun == len(ran(small))

    job.release()
    until(lambda: assigned(small, job))
    job.cancel()
    begun = {task.index for task in small.api.jobs([job], tasks=True) if task.attempt}
    job.wait()
    assert len(ran(small)) == len(set(ran(small))) and set(ran(small)) <= begun
    assert {task.attempt for task in small.api.jobs([job], tasks=True)} <= {0, 1}


def test_a_cap_holds(new_site):
    site = new_site().up("--nodes", 1, "--cpus", 4)
    site.sh("echo 1 >> ran; echo -1 >> ran", array="1-300%2", **QUIET).wait()
    changes = ran(site)
    assert max(sum(changes[:end]) for end in range(len(changes))) <= 2


@pytest.mark.parametrize(
    "rival", [{"priority": 1}, {"queue": "other"}, {"priority": 1, "cpus": 2}], ids=str
)
def test_a_higher_priority_another_queue_or_a_wide_job_gets_its_turn(small, rival):
    small.configure("[queues.other]")
    job = flowing(small)
    other = small.sh("wc -l < ran > seen", **rival)
    completed = job.info().tasks["completed"]
    assert other.wait().state == "completed"
    # Only those that had begun by the time of the recall come in between; a slot holds 128.
    assert int(small.read("seen")) - completed < 2 * 128 + 20


def test_limits_and_clean_up_apply_to_each_task(small):
    hog = f"{sys.executable} -c 'import time; x = b\"x\" * (200 << 20); time.sleep(60)'"
    text = (
        "case $HEADWAY_TASK_INDEX in 100) exec sleep 60;; "
        f"200) exec {hog};; 300) setsid sleep 60 & echo $! > stray;; esac; {RECORD}"
    )
    job = small.sh(text, array="1-400", time="3s", memory="50M", **QUIET)
    assert job.wait().tasks == {"completed": 398, "timeout": 1, "out_of_memory": 1}
    assert not is_alive(small.read("stray"))
    assert sorted(ran(small)) == [n for n in range(1, 401) if n not in (100, 200)]


def test_nothing_is_stuck_behind_a_long_task_while_another_slot_idles(small):
    job = small.sh(f"[ $HEADWAY_TASK_INDEX = 150 ] && {GATE}; {RECORD}", array="1-300", **QUIET)
    eventually(lambda: job.info().tasks, {"running": 1, "completed": 299})
    small.open_gate()
    job.wait()
    assert sorted(ran(small)) == list(range(1, 301))


def test_a_killed_supervisor_costs_only_the_task_that_it_was_running(small):
    stall = f"[ $HEADWAY_TASK_INDEX.$HEADWAY_ATTEMPT = 150.1 ] && echo $PPID > parent && {GATE}"
    job = small.sh(f"{stall}; {RECORD}", array="1-300", **QUIET)
    kill(int(until(lambda: small.read("parent"))))
    assert job.wait().tasks == {"completed": 300}
    assert sorted(ran(small)) == list(range(1, 301))
    assert [task.index for task in small.api.jobs([job], tasks=True) if task.attempt > 1] == [150]


def test_a_capped_array_is_sent_ahead_and_keeps_its_cap(small):
    alone = f"mkdir lock || touch clash; {RECORD}; rmdir lock"
    job = small.sh(alone, array="1-1000000%1", **QUIET)
    until(lambda: assigned(small, job) and len(ran(small)) > 100)
    job.hold()
    assert settled(job)["completed"] == len(set(ran(small))) == len(ran(small))
    assert not (small.dir / "clash").exists()


def test_tasks_that_may_not_be_rerun_are_sent_ahead_and_run_once(small):
    job = flowing(small, no_rerun=True)
    kill(small.agent_pid("n1"))
    count = len(ran(small))
    until(lambda: len(ran(small)) > count + 600)
    job.hold()
    tasks = settled(job)
    assert sorted(tasks) == ["completed", "pending"]
    assert tasks["completed"] == len(set(ran(small))) == len(ran(small))
