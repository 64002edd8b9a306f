"""Invitations, limits for each user, notices and missing blobs, on the controller's engine."""

import base64

import pytest

from headway.controller.store import schema
from headway.model.nodes import Hardware
from headway.protocol import link
from tests.protocol.rig import NOW

DAY = 86400
HARDWARE = Hardware(4, 1 << 30)


def enrol(rig, name):
    (invitation,) = rig.engine.state.credentials
    answers = []
    asked = link.Enrol(name, name[0] * 40, HARDWARE, link.VERSION)
    rig.engine.enrol((invitation, asked, answers.append))
    rig.turn()
    return getattr(answers[0], "reason", "admitted")


@pytest.mark.parametrize(("asked", "admitted"), [({}, 1), ({"uses": 2}, 2)])
def test_an_invitation_admits_one_machine_unless_it_says_more(rig, asked, admitted):
    rig.ask(op="invite", **asked)
    answers = []
    for name in ("a", "b", "c"):
        answers.append(enrol(rig, name))
        rig.restart()
    used = "The token has been used. Run `headway invite` again."
    assert answers == ["admitted"] * admitted + [used] * (3 - admitted)
    assert enrol(rig, "a") == "admitted"  # its answer may have been lost


def submit(rig, user="ann", script=b"", environment=b"", **fields):
    blobs = {"s": script, "e": environment}
    program = {"script": "s" if script else "", "environment": "e" if environment else ""}
    job = {"name": "a", "command": ["true"], "held": True, "program": program, **fields}
    sent = {key: base64.b64encode(data).decode() for key, data in blobs.items()}
    rig.user = user
    reply = rig.ask(op="submit", jobs=[job], blobs=sent)
    rig.user = "root"
    return reply["error"]["message"] if "error" in reply else "accepted"


def test_a_user_may_have_only_so_many_jobs_that_have_not_ended(rig):
    rig.ask(op="apply-config", text="[cluster]\nmax_jobs_per_user = 2")
    assert [submit(rig), submit(rig, array="1-100")] == ["accepted"] * 2
    rig.restart()
    assert "limit of 2 (max_jobs_per_user)" in submit(rig)
    assert submit(rig, "bob") == "accepted"
    rig.ask(op="cancel", select={"ids": ["2"]})
    assert submit(rig) == "accepted"
    (error,) = rig.ask(op="requeue", select={"ids": ["2"]})["result"]["errors"]
    assert error["message"].startswith("ann has 2 jobs") and rig.show(2)["state"] == "cancelled"


def test_a_user_may_store_only_so_much_until_it_is_pruned(rig):
    rig.ask(op="apply-config", text='[cluster]\nmax_stored_per_user = "1M"')
    large = [bytes([number]) * 400_000 for number in range(1, 4)]
    assert submit(rig, script=large[0], environment=large[1]) == "accepted"
    rig.restart()
    assert submit(rig, script=large[0]) == "accepted"  # it is stored once
    assert "limit of 1M (max_stored_per_user)" in submit(rig, script=large[2])
    assert "max_stored_per_user" in submit(rig, "bob", command=["x" * 5000], array="1-2000")
    assert submit(rig, "bob", script=large[2]) == "accepted"
    rig.ask(op="cancel", select={})

    rig.now = NOW + 9 * DAY  # the environment has gone
    rig.restart()
    rig.turn()
    assert submit(rig, script=large[2][1:]) == "accepted"
    assert "max_stored_per_user" in submit(rig, script=large[2][2:])


def test_the_tasks_of_an_array_count_as_they_end(rig):
    rig.submit(array="1-100")
    before = rig.engine.state.stored.by_user["root"]
    rig.report(*(link.Ended(launch.part) for launch in rig.orders(link.Launch)))
    rows = rig.store.database.rows(schema.jobs.select())
    counted, real = rig.engine.state.stored.by_user["root"], sum(len(row.record) for row in rows)
    assert before < 2000 and real <= counted <= 3 * real


def test_an_array_is_held_once_its_tasks_have_filled_its_users_room(rig):
    def run_what_starts():
        for _ in range(20):
            launches, rig.sent = rig.orders(link.Launch), []
            rig.report(*(link.Ended(launch.part, exit_code=0) for launch in launches))
        return rig.show(array)["tasks"]

    rig.ask(op="apply-config", text='[cluster]\nmax_stored_per_user = "3K"')
    array = rig.submit(array="1-20%1")
    assert 4 <= run_what_starts()["completed"] < 10  # four fill it, and some were on their way
    (cause,) = rig.ask(op="why", job=str(array))["result"]["causes"]
    assert "more than 3K (max_stored_per_user)" in cause["message"]
    rig.ask(op="apply-config", text="")
    rig.ask(op="release", select={"ids": [str(array)]})
    assert run_what_starts() == {"completed": 20}


def test_samples_of_a_jobs_use_count_too(rig):
    part = rig.submit(), 1, 0
    before = rig.engine.state.stored.by_user["root"]
    for seconds in range(2, 400, 2):
        rig.report(link.Heartbeat(0, None, samples=(link.Sample(part, seconds, 1.5, 1 << 30),)))
    (row,) = rig.store.database.rows(schema.samples.select())
    assert rig.engine.state.stored.by_user["root"] - before == len(row.points) - 2 > 1000


def test_a_million_jobs_with_an_environment_each_fit_the_defaults(rig):
    submit(rig, script=b"x" * 2000, environment=b"x" * 8000)
    config = rig.engine.state.cluster.config.cluster
    assert rig.engine.state.stored.by_user["ann"] * 10**6 < config.max_stored_per_user
    assert config.max_jobs_per_user > 10**6


def test_a_notice_is_sent_until_a_node_has_run_it(rig):
    job = rig.submit(program={"notify": "tell"})
    rig.report(link.Ended((job, 1, 0), exit_code=0))
    (notice,) = rig.orders(link.Notify)

    def sent_after_a_restart():
        rig.restart()
        rig.sent.clear()
        rig.hello()
        rig.engine.turn(NOW, 1.0)
        return rig.orders(link.Notify)

    assert sent_after_a_restart() == [notice]
    rig.report(link.Notified(notice.key))
    assert sent_after_a_restart() == []


def test_a_dead_node_that_is_drained_still_counts_as_unreachable(rig):
    rig.ask(op="node", action="drain", names=["n1"])
    assert rig.ask(op="summary")["result"]["nodes"]["drained"] == 1
    rig.restart()
    counts = rig.ask(op="summary")["result"]["nodes"]
    assert counts == {"up": 0, "drained": 0, "unreachable": 1, "down": 0}
