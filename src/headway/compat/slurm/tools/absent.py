"""Slurm's commands that Headway lacks. They are installed so that no other Slurm answers them."""

import os
import sys

from headway.compat.slurm import ABSENT
from headway.compat.slurm.command import say


def main(argv: list[str]) -> int:
    name = os.path.basename(sys.argv[0])
    say(f"{name}: error: this cluster has no {name}. {ABSENT[name]}")
    return 1
