"""The controller's end of a session against the agent's."""

from headway.agent.link.session import Session
from headway.controller.transport.sessions import Sessions
from headway.model.nodes import Hardware
from headway.protocol import link


def challenged(sessions, run):
    """An agent, and the first batch of its second try."""
    agent = Session(run, "boot", Hardware(2))
    agent.connected(0)
    agent.receive(sessions.admit("a", agent.flush()), 0)
    return agent, agent.flush()


def test_a_hello_that_was_held_up_cannot_replace_a_later_session():
    sessions = Sessions()
    _, stale = challenged(sessions, "before the reboot")
    agent, fresh = challenged(sessions, "after it")
    assert sessions.admit("a", fresh) is None

    assert isinstance(sessions.admit("a", stale), link.Resync)
    agent.report(link.Health())
    assert sessions.admit("a", agent.flush()) is None


def test_a_hello_is_good_once_and_for_one_controller():
    sessions = Sessions()
    _, hello = challenged(sessions, "run")
    assert isinstance(Sessions().admit("a", hello), link.Resync)
    assert sessions.admit("a", hello) is None
    sessions.drop("a")
    assert isinstance(sessions.admit("a", hello), link.Resync)


def test_after_a_gap_the_next_hello_is_admitted():
    sessions = Sessions()
    agent, hello = challenged(sessions, "run")
    sessions.admit("a", hello)
    for _ in range(2):
        agent.report(link.Health())
        batch = agent.flush()
    agent.receive(sessions.admit("a", batch), 0)
    assert sessions.admit("a", agent.flush()) is None
