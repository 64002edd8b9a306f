"""Jobs of differing memory that follow each other in one slot."""

from headway.model.jobs import Need, Shape
from headway.protocol import requests as r

GIB = 1 << 30


def of_size(gib):
    return Shape(needs=(Need("memory", gib * GIB, "node"),), time=600)


def test_a_slot_keeps_its_memory_when_the_job_that_runs_there_is_updated(desk, monkeypatch):
    desk.add_node("n1", 1, 8 * GIB)
    turn = desk.turn
    monkeypatch.setattr(desk, "turn", lambda: turn(0.001))
    jobs = [desk.submit(shape=of_size(1)) for _ in range(6)]
    for each in jobs[:-1]:
        desk.end(each)
    large = desk.submit(shape=of_size(6))
    running = desk.job(jobs[-1])
    assert running.state == "running" and desk.job(large).assigned
    assert desk.act(r.Update, running.id, changes=r.Changes(time=300)) == []
    assert desk.cluster.scheduler.memory_booked(running) == 6 * GIB
