"""A job as qsub or qrsh is asked for it: options from every source, and what is to be run."""

from __future__ import annotations

import os
import re
import sys

from headway.client import payloads
from headway.compat.gridengine import values
from headway.compat.gridengine.command import BadOption, Failure, account, common_file
from headway.compat.gridengine.requests import directives
from headway.compat.options import Given, Table
from headway.model import limits
from headway.model.errors import Invalid

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from headway.model.indices import Range

_UNREADABLE = "Unable to read script file because of error:"
_SWITCHES = ("b", "j", "now", "pty", "r", "R", "shell", "sync")
_NOT_IN_NAMES = {
    **{":": "Colon", "@": "AT", "\\": "Backslash", "*": "Asterisk", "?": "Question mark"},
    **{" ": "Space", "\t": "Tabulator", "\n": "Return", "\r": "Carriage return"},
}


class Request:
    """`given` has the keys `soft l` and `soft q` for what followed `-soft`."""

    def __init__(self, table: Table, argv: Sequence[str], interactive: bool = False) -> None:
        self.table = table
        self.interactive = interactive
        self.here = payloads.working_directory()
        self.account = account(os.getuid())
        line = directives.with_files(table, table.parse(argv, mixed=False))
        home = os.environ.get("HOME") or self.account.pw_dir
        files = (common_file("sge_request"), f"{home}/.sge_request", f"{self.here}/.sge_request")
        defaults = [] if "inherit" in line else directives.of_defaults(table, files)
        self.given = merged([*defaults, line])
        self._check()  # first: a value that took the script's place would leave us reading input
        self.words = line.operands
        self.script: bytes | None = None
        if not self.says("b", interactive):
            self.words = self.words or ["-"]
            self.script = _read_script(self.words[0])
            self.given = merged([*defaults, self._embedded(self.script), line])
        elif not self.words and not interactive:
            raise BadOption("command required for a binary job", status=2)
        self._check()
        self.tasks: Range | None = values.task_range(self.given["t"]) if "t" in self.given else None

    def _check(self) -> None:
        for key, value in self.given.pairs:
            if key in _SWITCHES:
                values.yes(key, value)
            elif key == "t":
                values.task_range(value)
            elif key == "pe":
                values.slot_range(value.rpartition(" ")[2])

    def says(self, key: str, default: bool = False) -> bool:
        return values.yes(key, self.given[key]) if key in self.given else default

    def _embedded(self, script: bytes) -> Given:
        found = directives.of_script(self.table, script, self.given.get("C", "#$"), self.file)
        for key in ("b", "C"):
            if key in found:
                self.table.warn(f"-{key} has no effect inside a script.")
        return Given(pair for pair in found.pairs if pair[0] not in ("b", "C"))

    @property
    def file(self) -> str:
        """The script or the program, as it was named."""
        return "QRLOGIN" if not self.words else "STDIN" if self.words[0] == "-" else self.words[0]

    @property
    def name(self) -> str:
        if "N" in self.given:
            return _checked_name(self.given["N"])
        # Nobody chose this one, so it is mended and not refused.
        first = self.file if self.script else re.split(r"[\s;]", self.file.strip())[0]
        return re.sub(r"[\s:@\\*?]", "_", os.path.basename(first))[:200] or "job"

    @property
    def directory(self) -> str:
        chosen = self.given.last_of("cwd", "wd")
        if chosen != "wd":
            return self.here if chosen else self.account.pw_dir
        return os.path.join(self.here, self.at_home(self.given["wd"])).rstrip("/") or "/"

    def at_home(self, path: str) -> str:
        """With `~`, `~user`, `$HOME` and `$USER` filled in from the user database."""
        path = path.replace("$HOME", self.account.pw_dir).replace("$USER", self.account.pw_name)
        if path.partition("/")[0] == "~":
            return self.account.pw_dir + path[1:]
        return os.path.expanduser(path)

    def entries(self, key: str) -> dict[str, str | None]:
        """All that options such as `-v A=1,B` have given; the last value of a name counts."""
        return dict(pair for text in self.given.every(key) for pair in values.assignments(text))


def merged(sources: list[Given]) -> Given:
    """From the weakest source to the strongest. A source's queues replace those before it."""
    pairs: list[tuple[str, str]] = []
    for source in sources:
        own: list[tuple[str, str]] = []
        prefix = ""
        for key, value in source.pairs:
            if key == "clear":
                pairs, own, prefix = [], [], ""
            elif key in ("soft", "hard"):
                prefix = "soft " * (key == "soft")
            else:
                own.append((prefix + key if key in ("l", "q") else key, value))
        replaced = {key for key, _ in own} & {"q", "soft q", "masterq"}
        pairs = [pair for pair in pairs if pair[0] not in replaced] + own
    return Given(pairs)


def _read_script(path: str) -> bytes:
    try:
        if path == "-":
            script = sys.stdin.buffer.read(limits.SCRIPT_BYTES + 1)
        else:
            with open(path, "rb") as file:
                script = file.read(limits.SCRIPT_BYTES + 1)
    except OSError as error:
        raise Failure(f"{_UNREADABLE} error opening {path}: {error.strerror}", status=14) from None
    if path == "-" and not script.strip():
        raise Failure(f"{_UNREADABLE} no input read from stdin", status=4)
    try:
        return payloads.tidy_script(script, "STDIN" if path == "-" else path)
    except Invalid as error:
        binary = error.code == "bad-script"
        hint = "Save a script as UTF-8; to run a program, use -b y." if binary else error.hint
        raise Failure(f"{_UNREADABLE} {error.message} {hint}".rstrip(), status=4) from None


def _checked_name(name: str) -> str:
    if "/" in name:
        raise BadOption("argument to -N option must not contain /", status=2)
    if not name:
        raise Invalid("job rejected cause there is no job_name in the request")
    if name[0] in "0123456789":  # it could not be told from an id
        raise Invalid(
            f'denied: "{name[:60]}" is not a valid object name (cannot start with a digit)'
        )
    if name.upper() in ("NONE", "ALL", "TEMPLATE"):
        raise Invalid(f'Keyword ("{name.upper()}") not allowed as objectname')
    for letter in name:
        if letter in _NOT_IN_NAMES:
            raise Invalid(f"{_NOT_IN_NAMES[letter]} ('{letter}') not allowed in objectname")
    return name
