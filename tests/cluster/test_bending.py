"""Jobs with a shortest time limit, a deadline, or several partitions."""

import random

import pytest

import headway
from headway.model.jobs import Shape
from headway.protocol import requests as r

RULES = ["none", "easy", "conservative"]
PARTITIONS = """
    [partitions.a]
    nodes = "n1"
    default = true
    max_time = "1000s"
    [partitions.b]
    nodes = "n2"
    default_time = "50s"
    default_memory = "1M"
"""


def set_up(desk, backfill="easy", more="", nodes=2):
    for number in range(1, nodes + 1):
        desk.add_node(f"n{number}", 4, 1 << 30)
    desk.ask(r.ApplyConfig(f'scheduler = {{order = "fifo", backfill = "{backfill}"}}\n{more}'))


def shown(desk, job, *keys):
    view = desk.ask(r.Show(str(job)))
    return [view[key] for key in keys]


def ends_at(desk, job):
    return sum(shown(desk, job, "started_at", "time_limit"))


@pytest.mark.parametrize("backfill", ["easy", "conservative"])
def test_a_job_takes_the_longest_limit_that_delays_nobody(desk, backfill):
    set_up(desk, backfill, nodes=1)
    running = desk.submit(shape=Shape(cpus=2, time=600))
    wide = desk.submit(shape=Shape(cpus=4, time=100))
    stiff = desk.submit(shape=Shape(time=5000, min_time=700))
    bent = desk.submit(shape=Shape(time=5000, min_time=60))
    assert desk.states(wide, stiff, bent) == ["pending", "pending", "running"]
    assert ends_at(desk, bent) == ends_at(desk, running)
    desk.act(r.Requeue, bent, hold=True)
    desk.end(bent, how="stopped")
    assert shown(desk, bent, "state", "time_limit") == ["pending", 5000]


@pytest.mark.parametrize("backfill", RULES)
def test_it_fits_in_before_maintenance_and_is_not_cut_without_need(desk, backfill):
    set_up(desk, backfill, nodes=1)
    assert shown(desk, desk.submit(shape=Shape(time=90, min_time=10)), "time_limit") == [90]
    window = desk.now + 500
    desk.ask(r.Reserve(on=("n1",), starts_at=window, seconds=100, users=()))
    array = desk.submit(shape=Shape(min_time=10), array="1-2")
    assert [ends_at(desk, f"{array}_{index}") for index in (1, 2)] == [window] * 2


def test_a_partitions_longest_time_will_do_if_that_is_enough(desk):
    set_up(desk, more=PARTITIONS)
    assert shown(desk, desk.submit(shape=Shape(time=5000, min_time=10)), "time_limit") == [1000]
    for shape in (Shape(time=5000, min_time=2000), Shape(time=10, min_time=20)):
        assert "error" in desk.reply(r.Submit((r.Submission("x", ("true",), shape),)))


@pytest.mark.parametrize("restart", [False, True])
def test_a_deadline(desk, restart):
    set_up(desk, nodes=1)
    deadline = desk.now + 100
    unlimited = desk.submit(shape=Shape(cpus=3), deadline=deadline)
    array = desk.submit(shape=Shape(time=50), array="1-3", deadline=deadline)
    held = desk.submit(shape=Shape(time=50, min_time=20), held=True, deadline=deadline)
    lifted = desk.submit(shape=Shape(time=50), held=True, deadline=deadline)
    assert ends_at(desk, unlimited) == deadline
    assert desk.act(r.Update, lifted, changes=r.Changes(deadline=0)) == []
    if restart:
        desk.restart()
    desk.turn(deadline - 50 - desk.now)
    assert shown(desk, array, "tasks") == [{"running": 1, "cancelled": 2}]
    assert desk.states(held) == ["pending"]
    desk.turn(30)
    assert shown(desk, held, "state", "cause") == ["cancelled", "deadline"]
    assert (desk.states(lifted), desk.act(r.Requeue, held)) == (["pending"], ["past-deadline"])


@pytest.mark.parametrize("backfill", RULES)
@pytest.mark.parametrize(("freed", "got"), [(0, ["a", 1000, 0]), (1, ["b", 50, 4 << 20])])
def test_a_job_waits_in_each_partition_in_its_turn_and_on_its_terms(desk, backfill, freed, got):
    set_up(desk, backfill, PARTITIONS)
    running = [desk.submit(shape=Shape(name, cpus=4)) for name in "ab"]
    both = desk.submit(shape=Shape("a,b", cpus=4))
    later = [desk.submit(shape=Shape(name, cpus=1, time=900)) for name in "ab"]
    assert shown(desk, both, "partition") == ["a,b"]
    assert desk.ask(r.ListQueues())["queues"][-1]["pending"] == 3
    assert desk.ask(r.Why(str(both)))["expected_start"] == ends_at(desk, running[1])
    desk.restart()
    desk.end(running[freed])
    assert desk.states(both, *later) == ["running", "pending", "pending"]
    assert shown(desk, both, "partition", "time_limit", "memory") == got
    desk.end(running[1 - freed])
    assert desk.states(later[1 - freed]) == ["running"] and len(desk.job(both).attempts) == 1


def test_partitions_that_could_never_take_it_drop_out_and_can_be_changed(desk):
    set_up(desk, more=PARTITIONS)
    job = desk.submit(shape=Shape("a,b", time=2000), held=True)
    assert shown(desk, job, "partition") == ["b"]
    assert desk.act(r.Update, job, changes=r.Changes(partition="b,c")) == ["unknown-partition"]
    assert desk.act(r.Update, job, changes=r.Changes(partition="b,a", time=10)) == []
    listed = desk.ask(r.ListJobs(r.Selector(partitions=("a",))))["jobs"]
    assert [each["partition"] for each in listed] == ["b,a"]


@pytest.mark.parametrize("backfill", RULES)
def test_whatever_happens_every_job_ends_within_its_terms(desk, backfill):
    preemption = "[preemption]\nenabled = true\ngrace = '0s'\nmin_share_timeout = '0s'\n"
    set_up(desk, backfill, PARTITIONS + preemption + "[queues.urgent]\nmin = {cpus = 4}")
    chance, asked = random.Random(1), {}
    for step in range(1000):
        live = [job for job in desk.cluster.jobs.values() if job.array is None]
        for job in (each for each in live if each.state == "running"):
            least, deadline = asked[job.array_id or job.id]
            assert least <= job.shape.time and job.shape.partition in ("a", "b")
            assert job.attempts[-1].started_at + job.shape.time <= (deadline or 2**35)
            assert {each.node for each in job.attempts[-1].slices} == {
                {"a": "n1", "b": "n2"}[job.shape.partition]
            }
        if ending := [job for job in live if job.state == "running" and chance.random() < 0.15]:
            desk.end(ending[0].id, how="stopped" if ending[0].attempts[-1].outcome else "exit")
        elif step < 150:
            time, least = chance.choice([(30, None), (300, 5), (900, 20)])
            shape = Shape(
                chance.choice(["a", "b", "a,b", "b,a"]), time, chance.randint(1, 4), min_time=least
            )
            more = {
                "array": chance.choice(["", "", "1-3%2"]),
                "queue": chance.choice(["", "urgent"]),
            }
            deadline = chance.choice([None, None, desk.now + 60])
            asked[desk.submit(shape=shape, deadline=deadline, **more)] = least or time, deadline
        elif not desk.cluster.jobs:
            break
        if step % 50 == 49:
            desk.restart()
    assert not desk.cluster.jobs


def test_the_simulator_lets_a_job_wait_in_two_partitions(tmp_path):
    sizes = '[nodes."n[1-2]"]\nsimulated = {cpus = 4}'
    (config := tmp_path / "headway.toml").write_text(
        PARTITIONS.replace("default_memory", "#") + sizes
    )
    jobs = [
        headway.TraceJob(0, 500, 4, 600, partition="a"),
        headway.TraceJob(0, 40, 4, 600, partition="b"),
        headway.TraceJob(1, 10, 4, 600, partition="a,b"),
    ]
    assert [each.started_at for each in headway.simulate(jobs=jobs, config=config).jobs] == [
        0,
        0,
        40,
    ]
