"""A line of output as a terminal would have left it, without its colours."""

from __future__ import annotations

import re

_ESCAPES = r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]"
_KEPT_STATES = 6  # of a line that is redrawn; blank ones may lie among them


def plain(data: bytes) -> str:
    return re.sub(_ESCAPES, "", data.decode(errors="replace"))


def shown(line: bytes) -> str:
    """Of a progress bar only the last state; but something else that was written over it follows.

    A terminal would lose one of the two, and it may be the error that ended the job.
    """
    if b"\r" not in line:
        return plain(line)
    states = [each for each in plain(line[redrawn(line) :]).split("\r") if each.strip()][-2:]
    if len(states) == 2 and _first_word(states[0]) != _first_word(states[1]):
        return "\n".join(states)
    return states[-1] if states else ""


def redrawn(line: bytes) -> int:
    """How many of its first bytes can no longer be seen, whatever is added to it."""
    pieces = line.rsplit(b"\r", _KEPT_STATES)
    return len(pieces[0]) if len(pieces) > _KEPT_STATES else 0


def _first_word(text: str) -> list[str]:
    return re.findall(r"[^\W\d_]{2,}", text)[:1]
