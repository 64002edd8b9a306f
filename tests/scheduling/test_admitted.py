"""Admission remembers its verdicts, and judges some requests by larger ones."""

import random

import pytest

from headway.model.errors import HeadwayError
from headway.model.jobs import Need, Shape
from headway.model.nodes import Card, Hardware
from headway.scheduling import admission
from tests.scheduling.rig import GIB, Rig

NODES = Hardware(2, 64 * GIB), Hardware(8, 4 * GIB), Hardware(4, 16 * GIB, (Card(),))
LIMITS = 'queues.small.max_per_job = {cpus = 4, memory = "24G"}'


def verdict(admit, *request):
    try:
        return admit(*request, 0.0)
    except HeadwayError as error:
        return error.message


@pytest.mark.parametrize("seed", range(4))
def test_the_verdict_is_that_of_a_first_request(seed, monkeypatch):
    chance, rig, real = random.Random(seed), Rig(LIMITS, NODES), admission.admit
    asked = []
    monkeypatch.setattr(admission, "admit", lambda *args: asked.append(args) or real(*args))
    refused = 0
    for _ in range(1500):
        memory = Need("memory", chance.randrange(20 * GIB), chance.choice(["process", "cpu"]))
        shape = Shape(
            cpus=chance.choice([1, 4]),
            procs=chance.choice([1, 1, 1, 2]),
            exclusive=chance.random() < 0.2,
            needs=(*chance.choice([(), (Need("gpus", 1000),)]), memory),
        )
        request = "ann", (), chance.choice(["", "small"]), shape
        expected = verdict(real, rig.scheduler._state, *request)
        assert verdict(rig.scheduler.admit, *request) == expected
        refused += isinstance(expected, str)
    assert 100 < refused < len(asked) < 1200


def test_a_node_that_goes_takes_its_verdicts_along():
    rig = Rig(nodes=NODES)
    rig.draft(use={"memory": 60 * GIB})
    rig.scheduler.remove_node("n1", 0)
    with pytest.raises(HeadwayError, match="largest node"):
        rig.draft(use={"memory": 50 * GIB})
