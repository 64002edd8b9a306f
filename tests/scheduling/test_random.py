"""Random mixtures of every feature, under every policy, with what must hold throughout."""

import os
import random
import subprocess
import sys
from pathlib import Path

import pytest

from headway.model.jobs import Need, State
from headway.model.nodes import Hardware
from tests.scheduling.rig import GIB, ONE_QUEUE, Rig, policy, start_of
from tests.scheduling.workloads import decisions, play

SEEDS = int(os.environ.get("HEADWAY_TEST_SEEDS", "30"))


@pytest.mark.parametrize("seed", range(SEEDS))
def test_nothing_is_overbooked_and_every_admitted_job_runs(seed):
    rig, jobs = play(seed)
    assert not [job for job in jobs if rig.tasks_left.get(job.id, job.state is not State.COMPLETED)]
    assert all(row["running"] == row["pending"] == 0 for row in rig.scheduler.queues(rig.now))
    assert rig.scheduler.wake_at is None and not rig.scheduler.bookings()


@pytest.mark.parametrize("seed", range(SEEDS // 3))
def test_asking_questions_changes_no_decision(seed):
    assert decisions(play(seed, asking=True)[0]) == decisions(play(seed)[0])


def test_decisions_do_not_depend_on_hashing():
    code = "from tests.scheduling.workloads import *\n"
    code += "print([decisions(play(n)[0]) for n in range(3)])"
    printed = subprocess.run(
        [sys.executable, "-c", code],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"PYTHONHASHSEED": "7"},
        capture_output=True,
        text=True,
        check=True,
    )
    assert printed.stdout.strip() == str([decisions(play(n)[0]) for n in range(3)])


@pytest.mark.parametrize("seed", range(SEEDS // 2))
def test_under_fifo_no_conservative_booking_moves_later(seed):
    chance, promised, jobs = random.Random(seed), {}, []
    more = ONE_QUEUE + "attributes.licence = {consumable = true, total = 2}"

    class Promising(Rig):
        def schedule(self):
            super().schedule()
            for booking in self.scheduler.bookings():
                assert booking.start <= promised.get(booking.job, booking.start)
                promised[booking.job] = booking.start

    rig = Promising(policy("fifo", "conservative", more), [Hardware(4, 8 * GIB)] * 3)
    for _ in range(40):
        shape = chance.choice(
            [{"procs": chance.randint(1, 12)}, {"nodes": 2, "cpus": 3}, {"cpus": 2}]
        )
        needs = chance.choice(
            [(), (Need("memory", 5 * GIB, "node"),), (Need("licence", 1, "job"),)]
        )
        jobs.append(
            rig.run(runs=chance.randint(1, 50), time=chance.randint(5, 50), needs=needs, **shape)
        )
        assert jobs[-1].attempts or jobs[-1].id in promised
        rig.advance(rig.now + chance.randint(0, 6))
    rig.advance()
    assert len(promised) > 10
    assert all(start_of(job) <= promised.get(job.id, job.submitted_at) for job in jobs)


@pytest.mark.parametrize("seed", range(SEEDS // 2))
@pytest.mark.parametrize("backfill", ["none", "easy", "conservative"])
def test_the_forecast_comes_true_if_jobs_use_their_limits(seed, backfill):
    chance = random.Random(seed)
    rig = Rig(policy("fifo", backfill, chance.choice(["", ONE_QUEUE])), [4, 4, 8], checked=False)
    jobs = [
        rig.run(user=chance.choice("abc"), procs=chance.randint(1, 12), time=chance.randint(5, 50))
        for _ in range(12)
    ]
    expected = {job.id: rig.forecast(job).start for job in jobs[-3:] if not job.attempts}
    rig.advance()
    assert expected and expected == {job.id: start_of(job) for job in jobs if job.id in expected}
