"""When news of a job is written, and that it is kept until a node has sent it."""

import json

import pytest

from headway.cluster import notices
from headway.model.jobs import Program, Shape
from headway.protocol import link
from headway.protocol import requests as r
from tests.cluster.desk import opened


@pytest.fixture
def desk(tmp_path):
    with opened(tmp_path / "home") as made:
        made.add_node("n1", 4, 1 << 30)
        yield made


def mailing(*events):
    return Program(notify_to=("mailto:ann",), notify_on=events)


def written(desk):
    facts = (json.loads(notice.letter.facts) for notice in desk.cluster.notices.values())
    return [(each["label"], each["event"]) for each in facts]


def test_a_letter_outlasts_a_restart_until_a_node_has_sent_it(desk):
    desk.end(job := desk.submit(program=mailing("end")))
    desk.restart()
    assert written(desk) == [(str(job), "end")]
    desk.say("n1", link.Notified(*desk.cluster.notices))
    desk.restart()
    assert written(desk) == []


@pytest.mark.parametrize("events, subjects", [((), ["1"]), (("tasks",), ["1_1", "1_2"])])
def test_an_array_has_one_letter_unless_its_tasks_are_asked_for(desk, events, subjects):
    desk.submit(array="1-2", program=mailing("end", *events))
    desk.end("1_1")
    desk.end("1_2")
    assert written(desk) == [(subject, "end") for subject in subjects]


def test_a_part_of_the_time_limit_is_told_once(desk):
    def let_pass(seconds):
        desk.turn(seconds)
        notices.sweep(desk.cluster)
        desk.turn(0)

    desk.submit(shape=Shape(time=100), program=mailing("time-50", "fail"))
    let_pass(40)
    assert written(desk) == []
    desk.restart()
    let_pass(20)
    desk.restart()
    let_pass(20)
    desk.end(1)
    assert written(desk) == [("1", "time-50")]


def test_a_shared_cluster_calls_no_webhook_unless_it_is_listed(tmp_path):
    program = Program(notify_to=("http://127.0.0.1/hook",))
    with opened(tmp_path / "home", shared=True) as desk:
        desk.add_node("n1", 4, 1 << 30)
        reply = desk.reply(r.Submit((r.Submission("job", ("true",), program=program),)))
    assert reply["error"]["code"] == "webhook-forbidden"


def test_one_users_unsent_letters_crowd_out_nobody_elses(tmp_path, monkeypatch):
    monkeypatch.setattr("headway.controller.context.Context.groups", lambda self, user: ())
    monkeypatch.setattr(notices, "_MOST_WAITING", 2)
    with opened(tmp_path / "home", shared=True) as desk:
        desk.add_node("n1", 4, 1 << 30)

        def senders_after(*users):
            for user in users:
                asked = r.Submission("job", ("true",), program=mailing("end"))
                desk.end(desk.ask(r.Submit((asked,)), user)["ids"][0])
                desk.restart()
            return [notice.user for notice in desk.cluster.notices.values()]

        assert senders_after("ann", "ann", "ann", "bob") == ["ann", "ann", "bob"]
        desk.say("n1", link.Notified(next(iter(desk.cluster.notices))))
        assert senders_after("ann") == ["ann", "bob", "ann"]
