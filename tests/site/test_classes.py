"""Service classes: who may use them, their order, their limits, and preemption between them."""

import pytest

from headway.model.config import parse
from headway.model.errors import Invalid
from headway.protocol import requests as r
from headway.scheduling.scheduler import check
from tests.site.office import HOUR, job, on, update

CLASSES = """
[classes.high]
priority = 10
users = ["ann", "@staff"]
max_time = "1h"
max_per_job = { cpus = 2 }
each_user = { max_running = 1, max_jobs = 3 }
[classes.low]
priority = -10
"""
ORDERS = ["auto", "drf", "usage", "fifo"]


def test_who_may_use_a_class_and_for_what(office):
    office.configure(CLASSES)
    assert office.job(office.run("dan", service_class="high")).shape.time == HOUR
    assert office.job(office.run("bob")).shape.service_class == "normal"
    for user, asked, words in [
        ("bob", job(service_class="high"), "class-forbidden: bob may not use class high"),
        ("ann", job(service_class="hihg"), "unknown-class"),
        ("ann", job(service_class="high", time=2 * HOUR), "class high allows at most 1h"),
        ("ann", job(service_class="high", cpus=3), "one job in class high may hold at most 2"),
        ("ann", job(service_class="high", array="1-4"), "may have 3 jobs waiting or running"),
        ("bob", update(office.run("bob", held=True), service_class="high"), "class-forbidden"),
    ]:
        assert words in office.refusal(asked, user)


def test_the_count_of_jobs_follows_updates_ends_and_restarts(office):
    office.configure(CLASSES)
    first = office.run("ann", service_class="high", array="1-2", held=True)
    moved, other = office.run("ann", held=True), office.run("ann", held=True)
    office.ask(update(moved, service_class="high"), "ann")
    office.restart()
    assert "has 3" in office.refusal(update(other, service_class="high"), "ann")
    office.ask(on(r.Cancel, first))
    office.run("ann", service_class="high", array="1-2")
    assert "has 3" in office.refusal(on(r.Requeue, first))


@pytest.mark.parametrize("backfill", ["easy", "conservative"])
@pytest.mark.parametrize("order", ORDERS)
def test_a_higher_class_goes_first_whoever_owns_it(office, order, backfill):
    text = f'[sharing]\norder = "{order}"\n[scheduler]\nbackfill = "{backfill}"\n'
    office.configure(text + CLASSES)
    office.run("ann", cpus=3, time=9 * HOUR)
    running = office.run("cy", time=HOUR)
    waiting = [
        office.run(user, time=HOUR, service_class=name)
        for user, name in (("bob", "low"), ("cy", "normal"), ("ann", "low"), ("ann", "high"))
    ]
    started = []
    for _ in range(2):
        office.finish(running)
        (running,) = [each for each in waiting if office.job(each).state == "running"]
        started.append(waiting.index(running))
    assert started == [3, 1]


@pytest.mark.parametrize("order", ORDERS[:3])
def test_a_job_at_its_class_limit_does_not_pull_its_users_other_jobs_forward(office, order):
    office.configure(f'[sharing]\norder = "{order}"\n' + CLASSES)
    first = office.run("ann", service_class="high")
    second = office.run("ann", service_class="high")
    office.run("ann", cpus=2, time=HOUR)
    filler = office.run("cy", time=HOUR)
    anns, bobs = office.run("ann", time=HOUR), office.run("bob", time=HOUR)
    cause = office.why(second)["class-limit"]
    assert cause["message"] == "User ann in class high may run 1 job at once, and runs 1."
    office.finish(filler)
    assert office.states(second, anns, bobs) == ["pending", "pending", "running"]
    office.finish(first)
    assert office.states(second, anns) == ["running", "pending"]


def test_a_limit_on_a_whole_class_is_filled_again_from_many_users(office):
    office.configure("[classes.few]\nmax = { cpus = 3 }")
    wide = office.run("ann", service_class="few", cpus=3)
    jobs = [office.run(f"u{n}", service_class="few", cpus=1 if n > 17 else 2) for n in range(20)]
    office.finish(wide)
    office.turn()
    assert sum(office.job(n).shape.cpus for n in jobs if office.job(n).state == "running") == 3


def test_small_jobs_cannot_keep_an_overdue_one_from_the_limit_of_its_class(office):
    office.configure('[scheduler]\npatience = "1h"\n[classes.few]\nmax = { cpus = 2 }')
    small = [office.run("bob", service_class="few") for _ in range(2)]
    wide = office.run("ann", service_class="few", cpus=2)
    office.turn(9 * HOUR)
    later = office.run("bob", service_class="few")
    office.finish(small[0])
    assert office.states(wide, later) == ["pending", "pending"]
    office.finish(small[1])
    assert office.states(wide, later) == ["running", "pending"]


PREEMPTING = '[classes.urgent]\npriority = 5\npreempts = ["spare"]\n[classes.spare]\n'


def test_a_class_preempts_only_those_that_it_names_and_no_more_than_it_needs(office):
    office.configure(PREEMPTING)
    plain = office.run("bob")
    spare = [office.run("bob", service_class="spare", rerun=n != 2) for n in range(3)]
    assert office.states(office.run("cy")) == ["pending"]
    urgent = office.run("ann", service_class="urgent", cpus=2)
    told = [bool(office.job(each).attempts[-1].outcome) for each in (plain, *spare)]
    assert told == [False, False, True, True] and "preempting" in office.why(urgent)
    for each in spare[1:]:
        office.finish(each, "stopped")
    assert office.states(urgent, *spare) == ["running", "running", "pending", "cancelled"]
    too_wide = office.run("ann", service_class="urgent", cpus=2)
    assert not office.job(spare[0]).attempts[-1].outcome and "resources" in office.why(too_wide)


def test_a_suspended_job_resumes_only_within_the_limit_of_its_class(office):
    office.configure("[classes.few]\nmax = { cpus = 2 }")
    first, second = (office.run("ann", service_class="few", cpus=2) for _ in range(2))
    office.ask(on(r.Suspend, first))
    office.ask(on(r.Resume, first))
    assert office.states(first, second) == ["suspended", "running"]
    assert "class few has room" in office.why(first)["suspended"]["message"]
    office.finish(second)
    assert office.states(first) == ["running"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('[classes.a]\npreempts = ["b"]\n[classes.b]\npreempts = ["a"]', "for ever"),
        ('[classes.a]\npreempts = ["nomal"]', "Did you mean 'normal'"),
        ("[classes.a]\ncharge = -1", "charge must be from 0"),
        ("[classes.a]\neach_user.max = { cpu = 1 }", "classes.a.each_user.max: There is no"),
        ('[projects.a]\nparent = "b"\n[projects.b]\nparent = "a"', "in a circle"),
        ('[projects."a b"]', "cannot be the name"),
        ('[projects.a]\nbudget = { period = "term" }', "period cannot be 'term'"),
        ("[projects.a]\nbudget = { units = nan }", "units must be from 0"),
        ('[users.ann]\nproject = "a"', "there is no project 'a'"),
    ],
)
def test_mistakes_are_named(text, words):
    with pytest.raises(Invalid, match=words):
        check(parse(text))
