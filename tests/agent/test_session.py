"""The pure session logic, on a fake clock."""

import pytest

from headway.agent.link.session import Announce, Redial, Session, Start
from headway.agent.messages import Lease, lapsed
from headway.model.jobs import Program, Slice
from headway.model.nodes import Hardware
from headway.protocol import link

JOB, STEP = (1, 1, 0), (1, 1, 1)


def launch(part):
    return link.Launch(part, "ann", "job", ("true",), Program(), (Slice("n1", 1, 1),), 1)


class Talk:
    def __init__(self):
        self.session = Session("run", "boot", Hardware(4))
        self.session.connected(0)
        self.answer_hello(0)

    def answer_hello(self, now):
        self.first = self.session.flush()
        self.seq = 0
        self.say(link.Configure(10), link.Renewed(now, 100), now=now)
        self.session.flush()

    def say(self, *orders, now=1, epoch=5):
        self.seq += 1
        return self.session.receive(link.Down(self.first.session, self.seq - 1, epoch, orders), now)

    def heard(self):
        batch = self.session.flush()
        return list(batch.reports) if batch else []


@pytest.fixture
def talk():
    return Talk()


def test_the_lease_runs_from_when_the_heartbeat_was_sent(talk):
    assert talk.session.tick(10) == [Announce()]
    assert talk.heard() == [link.Heartbeat(10, 100)]
    assert talk.say(link.Renewed(10, 100), now=25) == [Lease(110)]
    assert talk.heard() == []
    assert [lapsed(True, 110, now) for now in (109, 110)] == [False, True]


def test_a_change_of_lease_is_confirmed_at_once(talk):
    assert talk.say(link.Renewed(0, None)) == [Lease(None)]
    assert talk.heard() == [link.Heartbeat(1, None)]


def test_a_renewal_goes_ahead_of_its_batchs_launches(talk):
    actions = talk.say(launch(JOB), link.Renewed(0, None), link.Renewed(1, 50))
    assert actions == [Lease(None), Lease(51), Start(launch(JOB), {})]


def test_a_known_part_is_never_started_again(talk):
    assert talk.say(launch(JOB), launch(JOB)) == [Start(launch(JOB), {})]
    talk.session.ended(link.Ended(JOB))
    assert talk.say(launch(JOB), link.Stop(JOB)) == []
    assert talk.heard() == [link.Ended(JOB)]


def test_a_stop_that_overtakes_its_launch(talk):
    assert talk.say(link.Stop(JOB), launch(JOB)) == []
    assert talk.heard() == [link.Ended(JOB, "unused")]


@pytest.mark.parametrize(
    ("session", "seq", "epoch"),
    [("another", 1, 5), ("run-1", 0, 5), ("run-1", 1, 4)],
    ids=["another session", "a repeat", "a lower epoch"],
)
def test_a_stale_batch_changes_nothing(talk, session, seq, epoch):
    assert talk.session.receive(link.Down(session, seq, epoch, (launch(JOB),)), 1) == []
    assert talk.heard() == []


def test_after_a_gap_a_new_session_repeats_what_is_outstanding(talk):
    acknowledged, ended = (2, 1, 0), (3, 1, 0)
    talk.say(launch(JOB), launch(acknowledged), launch(ended))
    talk.session.reached(link.Fence(JOB, 0))
    talk.session.ended(link.Ended(acknowledged))
    talk.session.ended(link.Ended(ended))
    talk.say(link.Acknowledge((acknowledged, JOB)), link.Fenced(JOB, 0))
    talk.seq += 1
    assert talk.say(launch((4, 1, 0))) == [Announce()]

    batch = talk.session.flush()
    hello, *rest = batch.reports
    assert (batch.session, batch.seq, batch.version) == ("run-2", 0, link.VERSION)
    assert hello.parts == (JOB, ended)
    assert rest == [link.Ended(ended), link.Fence(JOB, 0)]


def test_late_word_of_an_earlier_fence_does_not_replace_the_latest(talk):
    talk.say(launch(JOB))
    talk.session.reached(link.Fence(JOB, 2))
    talk.session.reached(link.Fence(JOB, 1))
    talk.session.connected(1)
    assert talk.heard()[1:] == [link.Fence(JOB, 2)]


def test_silence_leads_to_another_controller(talk):
    assert Redial() not in talk.session.tick(29)
    assert talk.session.wake_at == 30
    assert talk.session.tick(30) == [Redial()]
    assert not talk.session.established


def test_a_controller_that_turns_down_hello_causes_no_spin(talk):
    talk.session.receive(link.Resync("run-1"), 1)
    assert talk.session.flush().session == "run-2"
    talk.session.receive(link.Resync("run-2"), 1)
    assert talk.session.flush() is None
    talk.session.tick(talk.session.wake_at)
    assert talk.session.flush().session == "run-3"


def test_a_job_ends_only_after_its_steps(talk):
    talk.say(launch(JOB), launch(STEP))
    assert talk.session.ended(link.Ended(JOB, "lost")) == [link.Stop(STEP)]
    assert talk.heard() == []
    talk.session.ended(link.Ended(STEP, "stopped"))
    assert talk.heard() == [link.Ended(STEP, "stopped"), link.Ended(JOB, "lost")]
