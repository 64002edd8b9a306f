"""The default policy: a queue per user, with fairness as a delay."""

import random
from itertools import islice

import pytest

from headway.model.nodes import Card, Hardware
from headway.scheduling.queues.serving import LookAhead
from tests.scheduling.rig import Rig, start_of

HOUR = 3600


def taught(rig, **runtimes):
    """Each user has run one job of so many seconds."""
    for user, seconds in runtimes.items():
        rig.run(runs=seconds, user=user)
        rig.advance()
    return rig


@pytest.mark.parametrize("cpus", [1, 4, 200])
@pytest.mark.parametrize("later", [5, 2 * HOUR, 40 * HOUR], ids=["fresh", "old", "overdue"])
@pytest.mark.parametrize("limit", [None, 48 * HOUR])
@pytest.mark.parametrize("as_array", [False, True])
def test_a_second_user_gets_the_next_slot_in_a_flood(cpus, later, limit, as_array):
    rig, runs = Rig("", [cpus], checked=False), 20 * cpus
    for _ in range(1 if as_array else 10_000):
        rig.submit(runs, tasks=10_000 if as_array else None)
    rig.schedule()
    rig.advance(later + 1)
    next_end = rig.ends[0][0]
    job = rig.run(runs=10, user="bob", time=limit)
    rig.advance(next_end + runs)
    # An overdue job of the flood may be the one that jumps, once.
    assert start_of(job) <= next_end + runs * (later > 12 * HOUR and cpus == 1)


def test_a_flood_of_gpu_jobs_is_one_on_a_cluster_with_many_cpus():
    rig = taught(Rig("", [Hardware(64, 0, (Card(),) * 2)]), ann=10)
    for _ in range(6):
        rig.run(runs=10, use={"gpus": 1000})
    job = rig.run(runs=10, user="bob", use={"gpus": 1000}, time=24 * HOUR)
    rig.advance()
    assert start_of(job) == job.submitted_at + 10


def test_two_floods_share_evenly():
    rig = taught(Rig("", [8], checked=False), ann=5, bob=500)
    rig.run(runs=5, tasks=10**6)
    rig.advance(rig.now + HOUR)
    rig.run(runs=500, tasks=10**6, user="bob")
    rig.advance(rig.now + 600)
    assert (rig.usage("ann"), rig.usage("bob")) == (4, 4)


def order_of_starts(text):
    """Ann holds 7 of 8 CPUs and has a tiny job waiting, and Bob a long one."""
    rig = taught(Rig(text, [8]), ann=2, bob=5 * HOUR)
    rig.run(cpus=7)
    rig.run(runs=10, user="cy")
    long, tiny = rig.run(runs=5 * HOUR, user="bob"), rig.run(runs=2)
    rig.advance(rig.now + 6 * HOUR)
    return "tiny first" if start_of(tiny) < start_of(long) else "by share"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", "tiny first"),
        ('sharing.order = "drf"', "by share"),
        ("queues.lab.weight = 2", "by share"),
        ("preemption.enabled = true", "by share"),
        ('scheduler.order = "fifo"', "by share"),
    ],
)
def test_shares_are_exact_wherever_an_operator_has_asked_for_them(text, expected):
    assert order_of_starts(text) == expected


def test_of_equal_jobs_the_user_who_holds_less_goes_first():
    rig = Rig("", [4])
    for _ in range(3):
        rig.run()
    rig.run(runs=100, user="cy")
    more = rig.run()
    rig.advance(50)
    first = rig.run(user="bob")
    rig.advance(101)
    assert (start_of(first), start_of(more)) == (100, None)


def test_a_long_job_leaves_the_room_that_an_older_wide_one_will_need():
    rig = taught(Rig("", [8]), short=10)
    rig.run(runs=HOUR, time=HOUR, cpus=2, user="first")
    rig.run(runs=100, time=100, cpus=6, user="second")
    wide = rig.run(runs=HOUR, time=100 * HOUR, cpus=8)
    long = rig.run(runs=50 * HOUR, time=50 * HOUR, user="short")
    brief = rig.run(runs=10, time=HOUR, user="short")
    rig.advance(rig.now + 200)
    assert brief.attempts and not long.attempts
    assert rig.forecast(long).causes[0].facts == {"job": wide.id}
    rig.advance()
    assert start_of(wide) < wide.submitted_at + 5 * HOUR and long.attempts


@pytest.mark.parametrize("seed", range(10))
def test_looking_ahead_gives_the_order_in_which_jobs_start(seed):
    chance, rig = random.Random(seed), Rig("", [1])
    rig.run(runs=1, user="other")
    for _ in range(15):
        rig.run(user=chance.choice("abc"), time=chance.choice([5, 60, 600]))
    rig.add_node(1000, reachable=False)
    rig.end(rig.started[0])
    rig.change_node("n1", reachable=False)
    rig.change_node("n2", reachable=True)
    state = rig.scheduler._current(0)
    ahead, expected = LookAhead(state.pending, 0), []
    for job_class, job in islice(ahead, 15):
        ahead.count(job_class, job_class.request.least)
        expected.append(job)
    rig.schedule()
    assert rig.started[1:] == expected
