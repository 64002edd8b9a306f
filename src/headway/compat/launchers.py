"""Write a home's `bin`: a small program for each command, tied to that cluster."""

import json
import os
import shlex
import sys

import headway
from headway.compat import gridengine, slurm
from headway.compat.slurm import hooks
from headway.protocol.home import Home

ARC = "headway"  # where Grid Engine has the name of the architecture
_LONGEST_FIRST_LINE = 127  # that kernels before 5.1 read


def sge_root(home: Home) -> str:
    return f"{home.path}/sge"


def commands() -> dict[str, str]:
    """Each command's module, by its name."""
    return slurm.COMMANDS | gridengine.COMMANDS


def install(home: Home) -> None:
    """Launchers that are up to date are left alone, so this needs no right to write then."""
    absent = dict.fromkeys(slurm.ABSENT, "headway.compat.slurm.tools.absent")
    for name, module in (commands() | absent).items():
        text = _launcher(home, name, module)
        _write(f"{home.path}/bin/{name}", text)
        if name == "qrsh":  # MPI launchers look for it there, and not on PATH
            _write(f"{sge_root(home)}/bin/{ARC}/qrsh", text)
    _write(home.hook_variables, json.dumps(hooks.VARIABLES, indent=0), 0o644)


def _launcher(home: Home, name: str, module: str) -> str:
    first = f"#!{sys.executable} -IS"
    if len(os.fsencode(first)) > _LONGEST_FIRST_LINE or len(first.split()) > 2:
        # The shell runs the second line, which to Python is the start of a string.
        first = f"#!/bin/sh\n'''exec' {shlex.quote(sys.executable)} -IS \"$0\" \"$@\"\n'''"
    packages = os.path.dirname(os.path.dirname(headway.__file__))
    return (
        f"{first}\n"
        "# Written by Headway, which replaces it.\n"
        "import sys\n"
        f"sys.path.append({packages!a})\n"
        "from headway.compat.entry import launch\n"
        f"launch({home.path!a}, {name!a}, {module!a})\n"
    )


def _write(path: str, text: str, mode: int = 0o755) -> None:
    content = os.fsencode(text)
    if os.path.exists(path):
        with open(path, "rb") as file:
            if file.read() == content:
                return
    os.makedirs(os.path.dirname(path), exist_ok=True)
    # A command may be starting at this moment, and must find the old launcher or the new one.
    draft = f"{path}.{os.urandom(4).hex()}"
    with open(draft, "wb") as file:
        file.write(content)
    os.chmod(draft, mode)
    os.replace(draft, path)
