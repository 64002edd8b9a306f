"""Retries with more memory or time, and asking for what earlier jobs needed."""

import pytest

from headway.model.jobs import Need, Rules, Shape
from headway.protocol import requests as r
from tests.site.office import HOUR

M, G = 1 << 20, 1 << 30


@pytest.fixture
def office(office):
    office.add_node("big", 4, 10 * G)
    return office


def submit(office, rules, user="ann", name="job", array="", **shape):
    asked = r.Submission(name, ("true",), Shape(on=("big",), **shape), rules=rules, array=array)
    return office.ask(r.Submit((asked,)), user)["ids"][0]


def attempts(office, label, how, key):
    """What each attempt had, if all end so."""
    while office.states(label) == ["running"]:
        office.finish(label, how)
    return [each[key] for each in office.ask(r.Show(str(label)))["attempts"]]


def test_memory_grows_up_to_what_a_node_has(office):
    number = submit(office, Rules(retries=9, grow_memory=2), procs=2, needs=(Need("memory", G),))
    assert attempts(office, number, "out-of-memory", "memory") == [2 * G, 4 * G, 8 * G, 10 * G]
    assert "cannot be given more" in office.job(number).outcome.message
    unasked = submit(office, Rules(retries=1, grow_memory=1.5))
    assert attempts(office, unasked, "out-of-memory", "memory") == [2.5 * G, 3.75 * G]


@pytest.mark.parametrize(
    "limit",
    [
        '[partitions.main]\nmax_time = "5h"',
        '[classes.normal]\nmax_time = "5h"',
        '[projects.a]\nmembers = ["ann"]\nbudget = { cpu_hours = 5 }',
    ],
)
def test_time_grows_up_to_a_limit_and_only_for_the_task_that_ran_out(office, limit):
    office.configure(limit)
    array = submit(office, Rules(retries=9, grow_time=3), time=HOUR, array="1-2")
    office.finish(f"{array}_2")
    office.restart()
    assert attempts(office, f"{array}_1", "timeout", "time_limit") == [HOUR, 3 * HOUR, 5 * HOUR]
    assert office.job(f"{array}_2").shape.time == HOUR


def test_other_failures_are_retried_as_they_were(office):
    number = submit(office, Rules(retries=2, grow_memory=2), time=60, needs=(Need("memory", G),))
    assert attempts(office, number, "timeout", "memory") == [G] * 3
    asked = r.Submission("job", ("true",), rules=Rules(grow_time=2))
    assert "this one has none" in office.refusal(r.Submit((asked,)))


def test_auto_goes_by_earlier_jobs_of_that_user_and_name_and_grows_when_wrong(office):
    def given(**who):
        view = office.ask(r.Show(str(number := submit(office, auto, **who))))
        office.finish(number, "stopped" if who else "exit", peak_memory=M)
        office.ask(r.Cancel(r.Selector()))
        return view["memory"], view["time_limit"]

    auto = Rules(auto=("memory", "time"), rerun=False)
    for seconds, peak in ((400, 1000 * M), (100, 2000 * M)):
        earlier = submit(office, Rules())
        office.turn(seconds)
        office.finish(earlier, peak_memory=peak)
    assert given() == (2560 * M, 600)
    assert given(name="other") == given(user="bob") == (G, HOUR)
    wrong = submit(office, auto)
    assert attempts(office, wrong, "out-of-memory", "memory") == [2.5 * G, 5 * G, 10 * G]
    office.configure('[classes.normal]\nmax_time = "5m"\nmax_per_job = { memory = "2G" }')
    assert given() == (2 * G, 300)
