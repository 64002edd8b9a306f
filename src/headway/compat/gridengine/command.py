"""What all the commands share: how options are read, and how they fail."""

from __future__ import annotations

import os
import pwd
import sys

from headway.compat.options import Given, Table, honoured
from headway.model.errors import HeadwayError
from headway.model.text import printable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence

    from headway.compat.options import Option

HELP = honoured("-help", "", "Print this list.")
_BINDERS = ("env", "pe", "set")  # one of which may stand before the value of -binding


class Failure(HeadwayError):
    """An error in Grid Engine's own words, and with its exit code."""

    def __init__(self, *lines: str, status: int = 1) -> None:
        super().__init__(" ".join(lines))
        self.lines = lines
        self.status = status


class BadOption(Failure):
    """The command's name goes before it. The exit code counts for qsub alone."""


class GridEngineTable(Table):
    """Options that are whole words, with mistakes in Grid Engine's wording."""

    def __init__(self, command: str, usage: str, options: Sequence[Option]) -> None:
        super().__init__(command, usage, [*options, HELP], getopt=False)

    def use(self, name: str, value: str = "") -> tuple[str, str]:
        if name == "-help":
            print("SGE 8.1.9 (Headway)")  # tools tell the dialect by this line
        return super().use(name, value)

    def value_count(self, name: str, following: str) -> int:
        return super().value_count(name, following) + (name == "-binding" and following in _BINDERS)

    def unknown(self, name: str) -> HeadwayError:
        hint = f"See {self.command} -help."
        return BadOption(f'invalid option argument "{name[:60]}"', hint, status=2)

    def unsupported(self, name: str) -> HeadwayError:
        return BadOption(f"{name} is not supported. {self.by_name[name].note}", status=2)

    def lacks_value(self, name: str) -> HeadwayError:
        return BadOption(f"{name} option must have argument", status=2)


def no_operands(given: Given) -> None:
    if given.operands:
        raise BadOption(f'invalid option argument "{given.operands[0][:60]}"', status=2)


def show(lines: Iterable[str]) -> None:
    sys.stdout.writelines(line + "\n" for line in lines)


def tell(*lines: str) -> None:
    """On standard error, and after what has been printed so far."""
    sys.stdout.flush()
    print(*map(printable, lines), sep="\n", file=sys.stderr, flush=True)


def complain(error: HeadwayError) -> int:
    if isinstance(error, Failure) and not isinstance(error, BadOption):
        tell(*error.lines)
        return error.status
    tell(f"error: {error}")
    return 1


def account(uid: int) -> pwd.struct_passwd:
    """A user who has no name, as in some containers, goes by number."""
    try:
        return pwd.getpwuid(uid)
    except KeyError:
        return pwd.struct_passwd((str(uid), "", uid, os.getgid(), "", "/", "/bin/sh"))


def common_file(name: str) -> str:
    """Where a site keeps its defaults for a command."""
    root = os.environ.get("SGE_ROOT") or f"{os.environ['HEADWAY_HOME']}/sge"
    return f"{root}/{os.environ.get('SGE_CELL') or 'default'}/common/{name}"
