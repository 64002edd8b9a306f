"""Pinning on a made-up machine: two sockets of four cores, whose threads are N and N+8."""

import pytest

from headway.agent.hardware import binding, topology
from headway.agent.hardware.pinning import CpuPool
from headway.model.errors import Invalid
from headway.model.jobs import Pinning

ALL = tuple(range(16))


@pytest.fixture(autouse=True)
def machine(tmp_path, monkeypatch):
    for cpu in ALL:
        core, folder = cpu % 8, tmp_path / f"cpu{cpu}"
        (folder / f"node{core // 4}").mkdir(parents=True)
        (folder / "topology").mkdir()
        (folder / "topology/thread_siblings_list").write_text(f"{core},{core + 8}\n")
        (folder / "topology/physical_package_id").write_text(f"{core // 4}\n")
    (tmp_path / "0000:af:00.0").mkdir()
    (tmp_path / "0000:af:00.0/numa_node").write_text("1\n")
    monkeypatch.setattr(topology, "_CPUS", str(tmp_path))
    monkeypatch.setattr(topology, "_PCI", str(tmp_path))
    remembered = (topology.core_of, topology.socket_of, topology.domain_of, topology.summary)
    for function in remembered:
        function.cache_clear()
    yield
    for function in remembered:
        function.cache_clear()


def test_it_is_detected():
    assert topology.summary(frozenset(ALL)) == {
        "sockets": 2,
        "cores_per_socket": 4,
        "threads_per_core": 2,
        "numa_domains": 2,
    }


def test_a_job_s_cpus_lie_near_its_cards():
    near = [topology.domain_of_device("0000:af:00.0")]
    assert set(CpuPool(ALL).take(4, near=near)) == {4, 12, 5, 13}


def test_a_job_keeps_to_one_domain_if_it_can():
    pool = CpuPool(ALL)
    pool.take(6)
    assert set(map(topology.domain_of, pool.take(4))) == {1}
    assert set(map(topology.socket_of, CpuPool(ALL).take(4, spread=True))) == {0, 1}


@pytest.mark.parametrize(
    "pinning, expected",
    [
        (Pinning(unit="thread"), [{0}, {8}]),
        (Pinning(unit="core"), [{0, 8}, {1, 9}]),
        (Pinning(unit="core", across_sockets=True), [{0, 8}, {4, 12}]),
        (
            Pinning(unit="socket", across_sockets=True),
            [{0, 1, 2, 3, 8, 9, 10, 11}, {4, 5, 6, 7, 12, 13, 14, 15}],
        ),
        (Pinning(cpus=((5,), (2, 3))), [{5}, {2, 3}]),
    ],
)
def test_ranks_divide_the_cpus(pinning, expected):
    assert list(map(set, binding.cpus_of_ranks(pinning, ALL, [1, 1]))) == expected


def test_a_rank_gets_no_cpu_of_another_job():
    with pytest.raises(Invalid, match="CPU 5 is not among"):
        binding.cpus_of_ranks(Pinning(cpus=((5,),)), (0, 1), [1])


def test_a_rank_sees_the_cards_that_are_nearest_or_named():
    cards, domains = ((0, "first"), (1, "second")), (0, 1)
    assert binding.cards_of_rank(Pinning(near_gpus=True), cards, 0, (4,), domains) == cards[1:]
    assert binding.cards_of_rank(Pinning(gpus=((1,), (0,))), cards, 1, (4,), domains) == cards[:1]
