"""A fault of the controller's over one job, request or report costs the others nothing."""

import msgspec

from headway.cluster.jobs import actions, attempts, runs
from headway.cluster.nodes import reports
from headway.controller import loading
from headway.controller.context import Caller
from headway.controller.transport import tickets
from headway.model.jobs import Program, Shape
from headway.protocol import frames, link
from headway.protocol import requests as r
from headway.scheduling.order.predictive import Predictive


def fail_if(monkeypatch, owner, name, applies):
    real = getattr(owner, name)

    def faulty(*given):
        if applies(*given):
            raise KeyError("a fault")
        return real(*given)

    monkeypatch.setattr(owner, name, faulty)


def in_one_turn(desk, *requests):
    """Their replies, once the controller has recovered."""
    replies = {}
    for place, request in enumerate(requests):
        header = msgspec.json.encode({"version": frames.VERSION, "seq": place, "request": request})

        def keep(text, _, place=place):
            replies[place] = msgspec.json.decode(text)

        desk.engine.ask(tickets.decode(Caller("root"), header, keep))
    desk.engine.turn(desk.now, 0.0)
    assert desk.engine.resting
    desk.turn()
    return [replies[place] for place in range(len(requests))]


def reconnect(desk, name, *reports):
    """As an agent does it, so that a fault in these reports or in the pass is the engine's."""
    parts = tuple((job, 1, 0) for job in desk.cluster.on_node[name])
    said = link.Hello(0, "first", desk.cluster.nodes[name].hardware, parts), *reports
    challenge = ""
    for _ in range(2):
        desk.engine.hear(name, "", link.Up("session", 0, said, link.VERSION, challenge))
        desk.engine.turn(desk.now, 0.0)
        challenge = challenge or desk.sent[-1].challenge
    desk.turn()


def submit(name, **fields):
    return r.Submit((r.Submission(name, ("true",), **fields),))


def test_a_step_starts_after_the_jobs_first_node_has_been_removed(desk):
    desk.add_node("a", 1)
    desk.add_node("b", 1)
    job = desk.submit(shape=Shape(nodes=2, procs=2))
    desk.say("a", link.Ended((job, 1, 0), "exit", 0))
    desk.ask(r.ChangeNodes(("a",), "remove"))
    step = desk.ask(r.StartStep(str(job), "step", ("true",), Shape(), Program()))["step"]
    assert step is not None and desk.cluster.steps[job][1].live == ("b",)
    desk.restart()
    assert desk.states(job) == ["running"]


def test_a_request_alone_is_refused(desk, monkeypatch):
    fail_if(monkeypatch, actions, "set_held", lambda *_: True)
    hold = r.Hold(r.Selector(("1",)))
    desk.add_node("n1", 2)
    first, held, second = in_one_turn(desk, submit("first"), hold, submit("second"))
    assert (first["result"]["ids"], second["result"]["ids"]) == ([1], [2])
    assert held["error"]["code"] == "internal"


def test_a_request_that_is_tried_again_and_again_lets_jobs_start_in_between(desk, monkeypatch):
    monkeypatch.setattr(loading, "AT_ONCE", 1)
    monkeypatch.setattr(loading, "IN_A_TURN", 1)
    fail_if(monkeypatch, actions, "set_held", lambda *_: True)
    desk.add_node("n1", 1)
    jobs = [desk.submit() for _ in range(6)]
    request = {"version": frames.VERSION, "seq": 1, "request": r.Hold(r.Selector(("6",)))}
    refused_at = []

    def send():
        desk.engine.ask(tickets.decode(Caller("root"), msgspec.json.encode(request), try_again))

    def try_again(*_):
        refused_at.append(second)
        send()

    send()
    for second in range(120):
        desk.engine.turn(desk.now + second, second)
        if len(refused_at) >= 2 and not desk.engine.resting:  # the node is back, and its job ends
            node, running = desk.cluster.nodes["n1"], list(desk.cluster.on_node["n1"])
            parts = tuple((job, 1, 0) for job in running)
            reports.on_report(desk.cluster, node, link.Hello(0, "first", node.hardware, parts))
            for part in parts:
                reports.on_report(desk.cluster, node, link.Ended(part, "exit", 0))

    assert desk.states(*jobs) == ["completed"] * 6
    assert refused_at[1] < 10 < refused_at[2] - refused_at[1]


def test_a_job_that_cannot_be_launched_is_held_with_the_cause(desk, monkeypatch):
    desk.add_node("n1", 2)
    desk.ask(r.ChangeNodes(("n1",), "drain"))
    desk.ask(submit("bad"))
    desk.ask(submit("good"))
    fail_if(monkeypatch, runs, "launch_of", lambda cluster, job, attempt: job.name == "bad")
    in_one_turn(desk, r.ChangeNodes(("n1",), "resume"))
    reconnect(desk, "n1")
    reconnect(desk, "n1")

    assert desk.states(1, 2) == ["pending", "running"]
    assert "fault of its own (KeyError)" in desk.ask(r.Why("1"))["causes"][0]["message"]
    monkeypatch.undo()
    desk.act(r.Release, 1)
    assert desk.states(1) == ["running"] and not desk.job(1).fault


def test_a_job_that_cannot_be_queued_does_not_keep_the_controller_from_starting(desk, monkeypatch):
    desk.add_node("n1", 2)
    desk.ask(r.ChangeNodes(("n1",), "drain"))
    bad, good = desk.submit(shape=Shape(cpus=2)), desk.submit()
    fail_if(monkeypatch, Predictive, "rank", lambda order, job, now: job.id == bad)
    desk.restart()
    desk.ask(r.ChangeNodes(("n1",), "resume"))
    assert desk.states(bad, good) == ["pending", "running"] and desk.job(bad).fault


def test_a_report_drains_its_node(desk, monkeypatch):
    desk.add_node("n1", 2)
    bad, good = desk.submit(), desk.submit()
    fail_if(monkeypatch, attempts, "on_ended", lambda cluster, node, end: end.part[0] == bad)
    ends = [link.Ended((job, 1, 0), "exit", 0) for job in (bad, good)]

    reconnect(desk, "n1", *ends)
    reconnect(desk, "n1", *ends)

    assert not desk.engine.resting and desk.states(bad, good) == ["running", "completed"]
    node = desk.cluster.nodes["n1"]
    assert node.service == "drained" and "fault of its own" in node.reason
