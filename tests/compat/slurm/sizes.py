"""Seeded draws of the options that size a job, for a property test and for a comparison."""

import random
import re

NODES, CPUS, MEMORY_MB, GPUS = 4, 8, 16000, 4  # the cluster for which they are drawn
SOCKETS = 2

# Options in one group exclude each other. Each group is drawn with the chance that it gives.
_GROUPS = [
    (0.4, {"nodes": ["1", "2", "3", "4", "1-2", "2-4"]}),
    (0.4, {"ntasks": [1, 2, 3, 4, 6, 8]}),
    (0.25, {"ntasks-per-node": [1, 2, 4]}),
    (0.45, {"cpus-per-task": [1, 2, 3], "cpus-per-gpu": [1, 2, 4]}),
    (0.12, {"mincpus": [2, 3, 4]}),
    (0.5, {"mem": [500, 4000], "mem-per-cpu": [100, 1000], "mem-per-gpu": [500, 2000]}),
    (0.35, {"gpus": [1, 2, 3, 4, 8]}),
    (0.4, {"gpus-per-node": [1, 2, 4], "gres": ["gpu:1", "gpu:2"], "gpus-per-socket": [1, 2]}),
    (0.25, {"gpus-per-task": [1, 2], "ntasks-per-gpu": [1, 2]}),
]
# Options that change what those come to, or say the same anew. Slurm 22.05 lacks --tres-per-task.
_RARER = [
    (0.25, {"tres-per-task": ["cpu=2", "cpu=3", "gres/gpu=1", "gres/gpu=2"]}),
    (0.3, {"sockets-per-node": [1, SOCKETS]}),
    (0.3, {"exclusive": [""], "spread-job": [""], "use-min-nodes": [""], "contiguous": [""]}),
    (0.15, {"gpus-per-socket": [1, 2]}),
]


def draws(count, seed=1, rarer=False):
    """Each is a dictionary from options to their values."""
    chance = random.Random(seed)
    for _ in range(count):
        groups = [group for odds, group in _GROUPS + _RARER * rarer if chance.random() < odds]
        keys = [(chance.choice(list(group)), group) for group in groups]
        yield {key: str(chance.choice(group[key])) for key, group in keys}


def words(draw):
    return [f"--{key}={value}".removesuffix("=") for key, value in draw.items()]


def shortfalls(draw, held):
    """The options that are not met by `held`, the tasks, CPUs, megabytes and GPUs on each node."""
    tasks, cpus, memory, gpus = map(sum, zip(*held, strict=True))
    named = {key: int(re.search("[0-9]+", text)[0]) for key, text in draw.items() if text}
    sockets = named.pop("sockets-per-node", 1)
    most_nodes = int(draw.get("nodes", str(NODES)).rpartition("-")[2])
    rules = {
        # As in Slurm, a job has no more nodes than the tasks that it names, and is told so.
        "nodes": lambda n: min(n, named.get("ntasks", n)) <= len(held) <= most_nodes,
        "ntasks": lambda n: tasks >= n,
        # Beside --ntasks it is the most on a node.
        "ntasks-per-node": lambda n: all(t <= n if "ntasks" in draw else t == n for t, *_ in held),
        "cpus-per-task": lambda n: all(c >= n * t for t, c, _, _ in held),
        "cpus-per-gpu": lambda n: cpus >= n * gpus,
        "mincpus": lambda n: all(c >= n for _, c, _, _ in held),
        "mem": lambda n: all(m >= n for _, _, m, _ in held),
        "mem-per-cpu": lambda n: all(m >= n * c for _, c, m, _ in held),
        "mem-per-gpu": lambda n: round(memory) >= n * gpus,
        "gpus": lambda n: gpus >= n,
        **dict.fromkeys(("gpus-per-node", "gres"), lambda n: all(g >= n for *_, g in held)),
        "gpus-per-socket": lambda n: all(g >= n * sockets for *_, g in held),
        "gpus-per-task": lambda n: all(g >= n * t for t, _, _, g in held),
        "ntasks-per-gpu": lambda n: n * (gpus - 1) < tasks <= n * gpus,
    }
    of_tasks = "gpus" if "gpu" in draw.get("tres-per-task", "") else "cpus"
    rules["tres-per-task"] = rules[f"{of_tasks}-per-task"]
    return [key for key, amount in named.items() if not rules[key](amount)]
