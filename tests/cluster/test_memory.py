"""On a shared cluster, a job that asks for no memory gets its CPUs' part of the node's."""

import pytest

from headway.model.jobs import Need, Shape
from headway.protocol import requests as r
from tests.cluster.desk import opened

GIB = 1 << 30


@pytest.fixture
def shared(tmp_path):
    with opened(tmp_path / "shared", shared=True) as desk:
        desk.add_node("n1", 4, 16 * GIB)
        yield desk


def memory_of(desk, job):
    return [each.memory // GIB for each in desk.job(job).attempts[-1].slices]


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ({}, [4]),
        ({"cpus": 3}, [12]),
        ({"exclusive": True}, [16]),
        ({"needs": (Need("memory", GIB),)}, [1]),
        ({"needs": (Need("memory", 0),)}, [4]),
        ({"nodes": 2, "procs": 2}, [4, 1]),
    ],
)
def test_what_a_job_gets(shared, shape, expected):
    shared.add_node("n2", 8, 8 * GIB)
    assert memory_of(shared, shared.submit(shape=Shape(**shape))) == expected


def test_it_waits_while_the_memory_is_booked(shared):
    hog = shared.submit(shape=Shape(needs=(Need("memory", 16 * GIB),)))
    job = shared.submit()
    shared.restart()
    cause = shared.ask(r.Why(str(job)))["causes"][0]
    assert cause["message"].startswith("It needs 4G of memory on one node; n1 has 0")
    shared.end(hog)
    assert memory_of(shared, job) == [4]


def test_an_operator_can_choose_either_way(shared, desk):
    shared.ask(r.ApplyConfig("scheduler.book_memory = false"))
    assert memory_of(shared, shared.submit()) == [0]
    desk.add_node("n1", 4, 16 * GIB)
    assert memory_of(desk, desk.submit()) == [0]
    desk.ask(r.ApplyConfig("scheduler.book_memory = true"))
    assert memory_of(desk, desk.submit()) == [4]
