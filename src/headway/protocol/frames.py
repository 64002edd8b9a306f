"""Frames on a Unix socket: two lengths, a JSON header, then raw bytes. Standard library only.

A request's header is {"version", "seq", "id", "token", "request": {"op", ...}}. `seq` pairs it
with its reply, since replies may come in any order; `id` makes a repeated request harmless. A
reply's header is {"seq", "result"} or {"seq", "error": {"kind", "code", "message", "hint"}}.

The controller ignores the fields that it does not know. So that no request is changed in silence,
it refuses a client of a later `VERSION`: raise that with each release that adds to the requests.
It serves earlier clients back to `OLDEST`, such as those that running jobs have started.
"""

import os
import struct
from collections.abc import Callable

from headway.model import errors, limits

VERSION = 2
OLDEST = 1
LENGTHS = struct.Struct("!II")
PACK_HEADER = b"\n==> headway job "  # begins the line before each task's output in a pack


def pack(header: bytes, data: bytes = b"") -> bytes:
    check_size(len(header) + len(data))
    return LENGTHS.pack(len(header), len(data)) + header + data


def check_size(size: int) -> None:
    if size > limits.MESSAGE_BYTES:
        raise errors.Invalid(
            f"A message of {size:,} bytes is over the limit of {limits.MESSAGE_BYTES:,}.",
            "Send less at a time.",
            "message-too-large",
        )


def error_fields(error: errors.HeadwayError) -> dict[str, str]:
    kind = next(c.__name__ for c in type(error).__mro__ if c.__module__ == errors.__name__)
    fields = {"kind": kind, "code": error.code, "message": error.message, "hint": error.hint}
    return fields | {"subject": error.subject} if error.subject else fields


def error_from(fields: dict[str, str]) -> errors.HeadwayError:
    kind = getattr(errors, fields["kind"], None)
    known = isinstance(kind, type) and issubclass(kind, errors.HeadwayError)
    make: type[errors.HeadwayError] = kind if known else errors.HeadwayError  # type: ignore[assignment]
    return make(fields["message"], fields["hint"], fields["code"], fields.get("subject", ""))


def at_socket(directory: str, act: Callable[[str], object], name: str = "socket") -> None:
    """Bind or connect to a socket in `directory`, however far past 107 bytes its path is."""
    descriptor = os.open(directory, os.O_PATH | os.O_DIRECTORY)
    try:
        act(f"/proc/self/fd/{descriptor}/{name}")
    finally:
        os.close(descriptor)
