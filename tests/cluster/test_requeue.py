"""A requeue has its whole effect, and keeps every dependency."""

import pytest

from headway.model.jobs import Dependency, Rules
from headway.protocol import requests as r


@pytest.fixture(autouse=True)
def node(desk):
    desk.add_node("n1", 64)


def after(job, kind="ok"):
    return Dependency(kind, job)


@pytest.mark.parametrize("backwards", [False, True])
def test_a_job_that_was_cancelled_for_its_dependency_waits_for_it_again(desk, backwards):
    b = desk.submit()
    c = desk.submit(after(b))
    desk.end(b, 1)
    (error,) = desk.ask(r.Requeue(r.Selector((str(c),))))["errors"]
    assert error["message"] == "Job 2 needs job 1 to complete, which ended as failed."

    assert desk.act(r.Requeue, *((c, b) if backwards else (b, c))) == []

    assert desk.states(b, c) == ["running", "pending"]
    desk.end(b)
    assert desk.states(c) == ["running"]


def test_jobs_are_requeued_together_whichever_waits_for_which(desk):
    first, second = desk.submit(held=True), desk.submit()
    desk.act(r.Update, first, changes=r.Changes(after=(after(second),)))
    desk.end(second, 1)
    assert desk.act(r.Requeue, first, second) == []
    assert desk.states(first, second) == ["pending", "running"]


@pytest.mark.parametrize("restart", [False, True])
def test_a_met_dependency_is_unmet_once_its_job_is_requeued(desk, restart):
    a, b = desk.submit(), desk.submit()
    d = desk.submit(after(a), after(b))
    desk.end(a)
    if restart:
        desk.restart()
    desk.act(r.Requeue, a)
    desk.end(b)
    assert desk.states(a, d) == ["running", "pending"]
    desk.end(a)
    assert desk.states(d) == ["running"]


def test_a_running_job_goes_on_but_is_not_retried_once_its_dependency_has_failed(desk):
    a = desk.submit()
    b = desk.submit(after(a), rules=Rules(retries=1))
    desk.end(a)
    desk.act(r.Requeue, a)
    desk.end(a, 1)
    assert desk.states(b) == ["running"]
    desk.end(b, 1)
    assert (desk.job(b).state, desk.job(b).outcome.cause) == ("cancelled", "dependency")


def test_a_job_that_outwaits_a_failure_starts_once_that_is_mended(desk):
    a = desk.submit()
    b = desk.submit(after(a), rules=Rules(outwait_dependencies=True))
    desk.end(a, 1)
    desk.act(r.Requeue, a)
    desk.end(a)
    assert desk.states(b) == ["running"]


def test_a_singleton_waits_for_a_namesake_that_is_requeued(desk):
    a = desk.submit()
    b = desk.submit(Dependency("alone"), held=True)
    desk.end(a)
    desk.act(r.Requeue, a)
    desk.act(r.Release, b)
    assert desk.states(a, b) == ["running", "pending"]
    desk.end(a)
    assert desk.states(b) == ["running"]


def test_all_tasks_of_a_cancelled_array_run_again(desk):
    array = desk.submit(array="1-10%2")
    tasks = [f"{array}_{index}" for index in range(1, 11)]
    desk.act(r.Cancel, array)
    for task in tasks[:2]:
        desk.end(task, 143, "stopped")

    assert desk.act(r.Requeue, array) == []

    for _ in tasks:
        assert desk.states(*tasks).count("running") <= 2
        desk.end(tasks[desk.states(*tasks).index("running")])
    assert desk.states(array, *tasks) == ["completed"] * 11


def test_a_job_that_is_still_stopping_runs_again(desk):
    job = desk.submit()
    desk.act(r.Cancel, job)
    assert desk.act(r.Requeue, job) == []
    desk.end(job, 143, "stopped")
    assert desk.states(job) == ["running"] and len(desk.job(job).attempts) == 2


def test_a_cancel_after_a_requeue_has_the_last_word(desk):
    job = desk.submit()
    desk.act(r.Requeue, job)
    desk.act(r.Cancel, job)
    desk.end(job, 143, "stopped")
    assert desk.states(job) == ["cancelled"]


def test_a_time_to_begin_is_kept(desk):
    job = desk.submit(begin=desk.now + 100)
    desk.act(r.Cancel, job)
    desk.act(r.Requeue, job)
    assert desk.states(job) == ["pending"]
    desk.turn(100)
    assert desk.states(job) == ["running"]


def test_tasks_start_whose_several_dependencies_were_all_met_before_submission(desk):
    plain, first, second = desk.submit(), desk.submit(array="1-2"), desk.submit(array="1-2")
    for label in (plain, f"{first}_1", f"{second}_1"):
        desk.end(label)
    by_task = after(first, "same-index"), after(second, "same-index")
    array = desk.submit(*by_task, after(plain), array="1-2")
    assert desk.states(f"{array}_1", f"{array}_2") == ["running", "pending"]
