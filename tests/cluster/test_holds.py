"""A hold that only an operator can release, and one on a job that runs."""

import pytest

from headway.model.jobs import Rules, State
from headway.protocol import requests as r
from tests.cluster.desk import opened


@pytest.fixture
def desk(tmp_path, monkeypatch):
    monkeypatch.setattr("headway.controller.context.Context.groups", lambda self, user: ())
    with opened(tmp_path, shared=True) as desk:
        desk.add_node("n1", 4, 1 << 30)
        yield desk


@pytest.mark.parametrize("array", ["", "1-3"])
def test_its_owner_cannot_undo_a_locked_hold(desk, array):
    (number,) = desk.ask(
        r.Submit((r.Submission("x", ("true",), array=array, held=True),)), "nobody"
    )["ids"]
    whole, part = r.Selector((str(number),)), r.Selector((f"{number}_2" if array else str(number),))
    assert "error" in desk.reply(r.Hold(part, lock=True), "nobody")
    desk.ask(r.Hold(part, lock=True))
    desk.restart()
    desk.ask(r.Hold(whole), "nobody")
    for select in (whole, part):
        assert desk.ask(r.Release(select), "nobody")["errors"][0]["code"] == "not-operator"
    desk.ask(r.Cancel(part), "nobody")
    assert desk.ask(r.Requeue(part), "nobody")["errors"] == []
    assert "only an operator" in desk.ask(r.Why(part.ids[0]), "nobody")["causes"][0]["message"]
    assert all(job.state is State.PENDING and job.held for job in desk.cluster.jobs.values())
    assert desk.ask(r.Release(whole))["errors"] == []
    assert not any(job.held or job.locked for job in desk.cluster.jobs.values())


@pytest.mark.parametrize("has_ended", [False, True])
def test_a_task_that_had_started_is_locked_once_it_is_requeued(desk, has_ended):
    (number,) = desk.ask(r.Submit((r.Submission("x", ("true",), array="1-3%1"),)), "nobody")["ids"]
    whole, first = r.Selector((str(number),)), f"{number}_1"
    desk.turn()
    desk.ask(r.Hold(whole, lock=True))
    if has_ended:
        desk.end(first, 1)
    assert desk.ask(r.Requeue(r.Selector((first,))), "nobody")["errors"] == []
    assert desk.job(first).held
    refused = desk.ask(r.Release(r.Selector((first,))), "nobody")
    assert refused["errors"][0]["code"] == "not-operator"
    desk.ask(r.Release(whole))
    assert not desk.job(first).held


@pytest.mark.parametrize(("array", "label"), [("", "1"), ("1-2", "1_2")])
def test_a_job_that_is_held_while_it_runs_is_not_retried_until_it_is_released(desk, array, label):
    desk.submit(array=array, rules=Rules(retries=1))
    assert desk.act(r.Hold, 1, running=True) == []
    desk.restart()
    assert desk.states(label) == ["running"]
    desk.end(label, 1)
    assert desk.states(label) == ["pending"]
    desk.act(r.Release, 1)
    assert desk.job(label).launches == 2
