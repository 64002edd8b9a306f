"""Why a job waits, when it will start, and what would start it now."""

import pytest

from tests.scheduling.rig import ONE_QUEUE, Rig, policy, start_of

PASSING = pytest.mark.parametrize("backfill", ["easy", "conservative"])


def blocked(backfill, order="fifo"):
    rig = Rig(policy(order, backfill, ONE_QUEUE), [8])
    rig.run(cpus=4, time=600)
    return rig, rig.run(cpus=7, time=100)


@PASSING
def test_a_blocked_job_is_told_what_is_missing_and_until_when(backfill):
    rig, wide = blocked(backfill)
    forecast = rig.forecast(wide)
    assert [(cause.message, cause.at) for cause in forecast.causes] == [
        ("It needs 7 CPUs on one node; n1 has 4 free until about {at}.", 600)
    ]
    assert (forecast.start, forecast.slices[0].node) == (600, "n1")
    assert [(change.option, change.value) for change in forecast.changes] == [("cpus", 4)]
    assert rig.scheduler.reason(wide) == "resources"


@PASSING
@pytest.mark.parametrize("queued", [True, False])
@pytest.mark.parametrize("option", ["time", "cpus"])
def test_a_job_that_would_delay_another_gets_changes_that_work(backfill, queued, option):
    rig, wide = blocked(backfill)
    request = {"cpus": 3, "time": 900}
    job = rig.run(**request) if queued else rig.draft(**request)
    forecast = rig.forecast(job)
    cause = forecast.causes[0]
    assert (cause.code, cause.facts, cause.at) == ("would-delay", {"job": wide.id}, 600)
    assert forecast.start == 700 and (not queued or rig.scheduler.reason(job) == "would-delay")
    changes = {change.option: change.value for change in forecast.changes}
    assert changes == {"time": 540, "cpus": 1}
    rig.scheduler.withdraw(job, 0)
    assert start_of(rig.run(**request | {option: changes[option]})) == 0


def test_a_dry_run_names_the_hosts_and_takes_nothing():
    rig = Rig("", [2, 2])
    forecast = rig.forecast(rig.draft(procs=3))
    assert (forecast.causes, forecast.start) == ((), 0)
    assert forecast.slices == rig.run(procs=3).attempts[-1].slices


def test_behind_a_job_without_a_limit_the_start_is_unknown():
    rig = Rig("", [1])
    rig.run()
    forecast = rig.forecast(rig.run())
    assert forecast.start is None and forecast.causes[0].code == "resources"


def test_the_share_that_holds_a_job_is_named():
    rig = Rig("", [2])
    rig.run(tasks=2), rig.run(user="bob")
    cause = next(each for each in rig.forecast(rig.run()).causes if each.code == "fair-share")
    assert cause.facts == {
        "queue": "ann",
        "before": "bob",
        "resource": "cpus",
        "usage": 2,
        "fair_share": 1,
    }


def test_the_scheduler_may_move_on_while_a_forecast_is_worked_out():
    rig = Rig(policy(), [1])
    jobs = [rig.run(time=10, runs=1) for _ in range(50)]
    steps, yields = rig.scheduler.forecast(jobs[-1], 0), 0
    with pytest.raises(StopIteration) as stop:
        while True:
            next(steps)
            yields += 1
            rig.advance(rig.now + 1)
    assert stop.value.value.start == 490 and yields >= 49


def test_a_start_beyond_the_jobs_that_are_replayed_is_not_guessed():
    rig = Rig(policy(), [1])
    rig.run(time=10, tasks=10**6)
    for job in (rig.draft(time=10), rig.run(time=10)):
        forecast = rig.forecast(job)
        assert forecast.start is None and "At least" in forecast.causes[-1].message
    assert rig.forecast(rig.draft(user="bob", time=10)).start == 10


def expected_start(history, elapsed, **running):
    """Of a job that waits for one that has run for `elapsed`, counted from that one's start."""
    before = Rig("", [2])
    for request in history:
        before.run(**request)
        before.advance()
    rig = Rig("", [2])
    rig.scheduler.restore_learned(before.scheduler.take_learned())
    rig.run(**running)
    rig.advance(elapsed)
    return rig.forecast(rig.run(user="bob", cpus=2, time=10)).start


@pytest.mark.parametrize(("elapsed", "start"), [(0, 100), (150, 700), (800, 1000)])
def test_a_job_is_expected_to_end_like_the_runs_that_it_has_not_outlived(elapsed, start):
    history = [{"runs": runs, "time": 1000} for runs in (100, 700, 100, 100, 5)]
    assert expected_start(history, elapsed, time=1000) == start


def test_a_user_whose_limits_are_exact_is_believed():
    history = [{"runs": limit, "time": limit} for limit in (10, 20, 30)]
    assert expected_start(history, 0, time=5000) == 5000


def test_a_run_with_the_same_request_counts_for_more_than_later_ones():
    history = [{"runs": 300, "time": 1000}, *[{"runs": 1, "time": 50}] * 5]
    assert expected_start(history, 0, time=1000) == 300
    assert expected_start(history, 0, time=2000) == 40
