"""The file of `srun --multi-prog`, as one command that each task can run."""

import shlex

from headway.compat.slurm.command import Failure
from headway.model import indices
from headway.model.errors import Invalid


def command_for(path: str, arguments: list[str], tasks: int) -> list[str]:
    try:
        with open(path, encoding="utf-8-sig", errors="surrogateescape") as file:
            lines = file.read(1 << 20).replace("\\\n", " ").splitlines()
    except OSError as error:
        raise Failure(f"Could not open multi_prog config file {path}: {error.strerror}") from None
    left, branches = dict.fromkeys(range(tasks)), []
    for number, line in enumerate(lines, 1):
        try:
            if not (words := shlex.split(line, comments=True)):
                continue
            ranks = list(left) if words[0] == "*" else _ranks(words[0], tasks)
        except (ValueError, Invalid):
            words = []
        if len(words) < 2 or not all(rank in left for rank in ranks):
            hint = f"Write RANKS PROGRAM [ARGUMENT...], with each rank below {tasks} once."
            raise Failure(f"Line {number} of configuration file {path} invalid. {hint}")
        for offset, rank in enumerate(ranks):
            del left[rank]
            filled = [w.replace("%t", str(rank)).replace("%o", str(offset)) for w in words[1:]]
            branches.append(f'{rank}) exec {shlex.join(filled)} "$@";;')
    if left:
        raise Failure(f"Configuration file {path} invalid, no record for task id {min(left)}")
    return ["/bin/sh", "-c", f"case $SLURM_PROCID in {' '.join(branches)} esac", path, *arguments]


def _ranks(text: str, tasks: int) -> list[int]:
    ranges = indices.parse(text)[0]
    if ranges[-1][1] >= tasks:
        raise ValueError
    return list(indices.members(ranges))
