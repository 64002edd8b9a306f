"""`#PBS` and `#BSUB` lines, as the options of sbatch that mean the same."""

from __future__ import annotations

import re

from headway.compat.options import Given, Table
from headway.compat.slurm import values

Pairs = list[tuple[str, str]]

_RENAMED = {
    "#PBS": {
        **{"-A": "account", "-e": "error", "-J": "array", "-M": "mail-user", "-N": "job-name"},
        **{"-o": "output", "-q": "partition", "-t": "array", "-d": "chdir"},
    },
    "#BSUB": {
        **{"-cwd": "chdir", "-e": "error", "-J": "job-name", "-M": "mem-per-cpu", "-n": "ntasks"},
        **{"-o": "output", "-q": "partition", "-P": "account", "-u": "mail-user"},
    },
}
_FLAGS = {
    "#PBS": {"-h": [("hold", "")], "-V": [("export", "ALL")], "-I": [], "-z": [("quiet", "")]},
    "#BSUB": {
        "-x": [("exclusive", "")],
        "-B": [("mail-type", "BEGIN")],
        "-N": [("mail-type", "END")],
    },
}
_MAIL = {"a": "FAIL", "b": "BEGIN", "e": "END", "n": "NONE"}
_RESOURCES = {
    **{"walltime": "time", "cput": "time", "pcput": "time", "nice": "nice", "file": "tmp"},
    **{"mem": "mem", "pmem": "mem-per-cpu", "procs": "ntasks", "mppwidth": "ntasks"},
    **{"mppdepth": "cpus-per-task", "mppnppn": "ntasks-per-node", "mppnodes": "nodelist"},
    **{"ppn": "ntasks-per-node", "mpiprocs": "ntasks-per-node", "ncpus": "mincpus"},
    **{"gpus": "gpus-per-node", "ngpus": "gpus-per-node", "naccelerators": "gpus-per-node"},
    **{"select": "nodes", "nodes": "nodes", "proc": "constraint"},
}


def translated(table: Table, lines: list[tuple[str, str, list[str]]]) -> Given:
    """Each line is its place, its mark and its words. What has no counterpart gets a warning."""
    pairs: Pairs = []
    for place, mark, words in lines:
        rest = iter(words)
        for word in rest:
            is_joined = mark == "#PBS" and len(word) > 2
            name, value = (word[:2], word[2:]) if is_joined else (word, "")
            if name in _FLAGS[mark]:
                pairs += _FLAGS[mark][name]
                continue
            found, unknown = _option(mark, name, value := value or next(rest, ""))
            pairs += found
            for each in unknown:
                table.warn(f"{place}: {mark} {name} {each[:60]} has no effect.")
    return Given(pairs)


def _option(mark: str, name: str, value: str) -> tuple[Pairs, list[str]]:
    if key := _RENAMED[mark].get(name):
        if key in ("output", "error"):  # PBS puts a host before the path
            value = value.rpartition(":")[2] if mark == "#PBS" else value.replace("%I", "%a")
        return [(key, value)], []
    match mark, name:
        case "#PBS", "-l":
            return _resources(value)
        case "#PBS", "-m" if set(value) <= set(_MAIL):
            return [("mail-type", ",".join(_MAIL[letter] for letter in value))], []
        case "#PBS", "-v":
            return [("export", f"ALL,{value}")], []
        case "#PBS", "-r":
            return [("requeue" if value == "y" else "no-requeue", "")], []
        case "#PBS", "-p":
            return [("nice", str(-values.integer(value, "#PBS -p")))], []
        case "#PBS", "-a" if re.fullmatch(r"[0-9]{4}", value):
            return [("begin", f"{value[:2]}:{value[2:]}")], []
        case "#PBS", "-W" if value.startswith("depend="):
            return [("dependency", value.removeprefix("depend="))], []
        case "#PBS", "-j":
            return [], []  # errors go with the output unless they are given a file
        case "#BSUB", "-m":
            return [("nodelist", ",".join(value.split()))], []
        case "#BSUB", "-W":
            return [("time", f"{value}:00" if ":" in value else value)], []
    return [], [value]


def _resources(text: str) -> tuple[Pairs, list[str]]:
    pairs, unknown = [], []
    for item in text.split(","):
        for part in item.split(":") if item.startswith(("nodes=", "select=")) else [item]:
            name, equals, value = part.partition("=")
            key = _RESOURCES.get(name)
            if not equals and part != item:
                pairs.append(("constraint", name))
            elif key == "nodes" and not value.isdigit():
                pairs.append(("nodelist", value.replace("+", ",")))
            elif key == "time":
                pairs.append((key, value if ":" in value else f"0:{value}"))
            elif key:
                pairs.append((key, value))
            else:
                unknown.append(part)
    return pairs, unknown
