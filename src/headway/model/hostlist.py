"""Host lists such as `gpu[08-10,12],io`. Both directions keep the order of the names."""

import re
from collections.abc import Iterable
from itertools import groupby, product

from headway.model import limits
from headway.model.errors import Invalid

_NAME = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,252}"
_ITEM = r"(?:[A-Za-z0-9_.-]|\[[0-9,-]+\])+"


def check_name(name: str) -> str:
    if not re.fullmatch(_NAME, name):
        hint = (
            "Use letters, digits, dots, dashes and underscores, and begin with a letter or digit."
        )
        raise Invalid(f"{name[:60]!r} cannot be the name of a node.", hint, "bad-node-name")
    return name


def expand(text: str) -> list[str]:
    if re.sub(_ITEM, "", text).strip(", \t\r\n"):
        raise _malformed(text)
    names: list[str] = []
    for item in re.findall(_ITEM, text):
        choices, room = [], limits.HOSTS - len(names)
        for place, piece in enumerate(re.split(r"[\[\]]", item)):
            choices.append(_numbers(piece, room, text) if place % 2 else [piece])
            room //= len(choices[-1])
        if not room:
            raise _too_long()
        names += (check_name("".join(pieces)) for pieces in product(*choices))
    return names


def _numbers(ranges: str, room: int, text: str) -> list[str]:
    numbers: list[str] = []
    for piece in ranges.split(","):
        found = re.fullmatch(r"([0-9]{1,18})(?:-([0-9]{1,18}))?", piece)
        if not found or (last := int(found[2] or found[1])) < (first := int(found[1])):
            raise _malformed(text)
        if len(numbers) + last - first >= room:
            raise _too_long()
        numbers += (str(number).zfill(len(found[1])) for number in range(first, last + 1))
    return numbers


def _malformed(text: str) -> Invalid:
    hint = "Write it like n1,n2 or gpu[01-04,07]."
    return Invalid(f"{text[:60]!r} is not a list of hosts.", hint, "bad-hosts")


def _too_long() -> Invalid:
    return Invalid(f"A list of hosts may name at most {limits.HOSTS:,}.", code="bad-hosts")


def fold(names: Iterable[str]) -> str:
    """Only a trailing number is folded, and never one name alone: MPI launchers read no more."""
    items = []
    for (stem, numbered), group in groupby(names, key=_stem):
        members = list(group)
        if numbered and len(members) > 1:
            items.append(f"{stem}[{_ranges([name[len(stem) :] for name in members])}]")
        else:
            items += members
    return ",".join(items)


def _stem(name: str) -> tuple[str, bool]:
    stem = name.rstrip("0123456789")
    return stem, 0 < len(name) - len(stem) <= 18


def _ranges(numbers: list[str]) -> str:
    runs: list[list[str]] = []
    for number in numbers:
        if runs and number == str(int(runs[-1][1]) + 1).zfill(len(runs[-1][0])):
            runs[-1][1] = number
        else:
            runs.append([number, number])
    return ",".join(first if first == last else f"{first}-{last}" for first, last in runs)
