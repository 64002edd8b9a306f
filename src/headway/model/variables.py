"""Tell the variables that describe a job from those that its script has set. Standard library only.

Whoever gives a job such variables lists them in one more, each with a checksum of its value. A job
that is submitted from within does not inherit them, unless they have been changed meanwhile.
"""

from __future__ import annotations

from binascii import crc32

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Container, Iterable

LIST = b"HEADWAY_VARIABLES"
# What torch.distributed reads. They describe one set of ranks, so a step does not inherit them.
OF_RANKS = b"MASTER_ADDR MASTER_PORT RANK WORLD_SIZE LOCAL_RANK LOCAL_WORLD_SIZE".split()


def _listed(variables: dict[bytes, bytes]) -> dict[bytes, bytes]:
    return dict(entry.rpartition(b":")[::2] for entry in variables.get(LIST, b"").split())


def mark(variables: dict[bytes, bytes], names: Iterable[bytes]) -> None:
    """Add those of these names that are set to the list. PATH describes no job."""
    listed = _listed(variables)
    listed |= {name: b"%x" % crc32(variables[name]) for name in names if name in variables}
    variables[LIST] = b" ".join(b"%b:%b" % pair for pair in listed.items() if pair[0] != b"PATH")


def drop_marked(variables: dict[bytes, bytes], only: Container[bytes] | None = None) -> None:
    for name, checksum in _listed(variables).items():
        if (only is None or name in only) and b"%x" % crc32(variables.get(name, b"")) == checksum:
            variables.pop(name, None)
    if only is None:
        variables.pop(LIST, None)
