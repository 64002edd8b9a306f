"""A job or a step gets at least every amount that its options name, or it is refused."""

import contextlib
import functools

import msgspec
import pytest

from headway.client.records import completed
from headway.compat.slurm import sbatch, srun
from headway.compat.slurm.requests import binding, hardware, shapes, spellings, step_shapes
from headway.model.errors import HeadwayError, Refused
from headway.model.jobs import Attempt, Job, Shape, Slice
from headway.model.nodes import Card, Hardware
from headway.scheduling.placement.steps import place_step
from tests.compat.slurm import sizes
from tests.protocol.rig import Rig as EngineRig
from tests.scheduling.rig import Rig

NODE = Hardware(sizes.CPUS, sizes.MEMORY_MB << 20, (Card(),) * sizes.GPUS)


def amounts(slices):
    return [(each.procs, each.cpus, each.memory / 2**20, len(each.gpus)) for each in slices]


class Nodes:
    """Answers the one question that options about sockets ask of a cluster."""

    @staticmethod
    @functools.cache
    def ask(op):
        (engine := EngineRig()).add_node()
        topology = {"sockets": sizes.SOCKETS, "cores_per_socket": sizes.CPUS // sizes.SOCKETS}
        size = {"cpus": NODE.cpus, "memory": NODE.memory}
        with contextlib.closing(engine.store.database):
            return {op: [engine.node() | size | {"attributes": topology}]}


def read(command, *words):
    return hardware.settled(Nodes(), spellings.plain(command.TABLE.parse([*words, "--quiet"])))


def of_job(words):
    """What an idle cluster gives it."""
    rig, given = Rig(nodes=[NODE] * sizes.NODES), read(sbatch, *words)
    shape = shapes.of_job(sbatch.TABLE, given)
    shapes.book_memory_of_whole_nodes(shape, lambda: Nodes.ask("nodes")["nodes"])
    while True:
        try:
            fields = msgspec.structs.asdict(msgspec.convert(shape, Shape))
            job = rig.run(**{key: value for key, value in fields.items() if value})
            return amounts(job.attempts[-1].slices)
        except Refused:
            if not shapes.widen(given, shape):
                raise


def of_step(words):
    """What it gets of a job that holds the whole cluster, with a task on each node."""
    cards = tuple((card, 1000) for card in range(sizes.GPUS))
    names = [f"n{number}" for number in range(sizes.NODES)]
    slices = tuple(Slice(name, 1, NODE.cpus, NODE.memory, cards) for name in names)
    job = Job(1, "ann", Shape(), 0, attempts=(Attempt(1, slices, 0),))
    record = completed(msgspec.json.decode(msgspec.json.encode(job)))
    view = {"id": 1, "nodes": names, "procs": len(names), "record": record}
    given = read(srun, *words, "--exact")
    shape = step_shapes.inside(srun.TABLE, given, view, inherits=False)
    if not (placed := place_step(msgspec.convert(shape, Shape), slices, ())):
        raise Refused("It does not fit.")
    return amounts(placed)


@pytest.mark.parametrize("place", [of_job, of_step])
@pytest.mark.parametrize(("rarer", "count"), [(False, 1000), (True, 500)])
def test_every_amount_is_met_or_the_request_is_refused(place, rarer, count):
    short, granted = {}, 0
    for draw in sizes.draws(count, rarer=rarer):
        try:
            held = place(sizes.words(draw))
        except HeadwayError:
            continue
        granted += 1
        if missed := sizes.shortfalls(draw, held):
            short[" ".join(sizes.words(draw))] = missed, held
    assert list(short.items())[:10] == []
    assert granted > 0.6 * count  # refusing is no way out


@pytest.mark.parametrize(
    ("words", "held"),
    [
        ("--gpus=4 --gpus-per-node=2", [(1, 1, 0, 2)] * 2),
        ("--gpus=4 --gres=gpu:2", [(1, 1, 0, 2)] * 2),
        ("--gpus=4 --gpus-per-node=2 --gpus-per-task=1", [(2, 2, 0, 2)] * 2),
        ("-N2 --gpus-per-node=4 --gpus-per-task=2", [(2, 2, 0, 4)] * 2),
        ("-n8 --gres=gpu:1 --cpus-per-gpu=2", [(8, 8, 0, 1)]),
        ("-n12 --mincpus=4", [(6, 6, 0, 0)] * 2),
        ("-N1-2 -n6 -c2", [(3, 6, 0, 0)] * 2),
        ("--gpus=8 --cpus-per-gpu=4", [(1, 8, 0, 2)] * 4),
        ("-N2-4 --use-min-nodes", [(1, 1, 0, 0)] * 2),
        ("--exclusive --mem-per-cpu=100", [(1, 8, 800, 0)]),
        ("--exclusive -c3 --mem-per-cpu=1000", [(1, 8, 8000, 0)]),
        ("--sockets-per-node=2 --gpus-per-socket=2 --gpus-per-node=1", [(1, 1, 0, 4)]),
    ],
)
def test_what_options_imply_together(words, held):
    assert of_job(words.split()) == held


def test_one_thread_of_each_core_books_the_others_too():
    given = sbatch.TABLE.parse(["-c3", "--mem-per-cpu=100", "--hint=nomultithread"])
    shape = shapes.of_job(sbatch.TABLE, given)
    binding.book_whole_cores(shape, [{"attributes": {"threads_per_core": n}} for n in (1, 2)])
    assert (shape["cpus"], shape["cpus"] * shape["needs"][0]["amount"]) == (6, 300 << 20)


def test_a_whole_node_without_memory_for_all_its_cpus_is_left_out():
    shape = shapes.of_job(sbatch.TABLE, read(sbatch, "--exclusive", "-c2", "--mem-per-cpu=1G"))
    nodes = [
        {"name": name, "cpus": cpus, "memory": gigabytes << 30}
        for name, cpus, gigabytes in (("small", 4, 16), ("middle", 8, 16), ("wide", 32, 16))
    ]
    shapes.book_memory_of_whole_nodes(shape, lambda: nodes)
    assert (shape["needs"][0]["amount"], shape["exclude"]) == (8 << 30, ["wide"])
