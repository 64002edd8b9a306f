"""Requests that the controller checks and hands to a node, past the core and the store.

Streams are pulled, by byte offset. A reader has one request out at a time, which is its credit, and
asking from an offset acknowledges all before it. A supervisor that has buffered its fill stops
reading the job's pipes. Any request may be repeated, so a stream survives every restart on its way.
"""

import struct
from typing import Annotated

from msgspec import Meta, Struct

CHUNK_BYTES = 512 * 1024  # the most that one request or reply carries
POLL_SECONDS = 5.0  # the longest that a node holds a request back for want of news

# A part's output on one node is a series of these records, each followed by its bytes: the rank,
# 1 for output or 2 for errors, and the length. A reply holds whole records. Where the program
# `reports_exits`, a 3 has the exit code of the rank in digits, or -N for signal N.
RECORD = struct.Struct("!IBI")

# JSON has numbers of any size, but those that go on to a supervisor must fit in 64 bits.
_Number = Annotated[int, Meta(ge=0, le=2**62)]
_Length = Annotated[int, Meta(ge=0, le=65535)]


class NodeRequest(Struct, frozen=True, tag_field="op"):
    node: str
    job: _Number
    attempt: _Number
    step: _Number


class Read(NodeRequest, frozen=True, tag="read"):
    """Result: {"end": bool}, and records. `end` says that nothing follows these.

    A part that the node does not know (yet, or any more) gives {"end": false, "unknown": true}
    after a short wait. Reading at the very end lets the node drop what it has kept.
    """

    offset: _Number


class Write(NodeRequest, frozen=True, tag="write"):
    """The data goes to standard input, and `end` closes it after that.

    Result: {"offset": how much the node has taken in all, "closed": nobody reads any more}.
    """

    offset: _Number
    end: bool = False


class Resize(NodeRequest, frozen=True, tag="resize"):
    """Result: {}."""

    rows: _Length
    columns: _Length


class ReadFile(NodeRequest, frozen=True, tag="read-file"):
    """A piece of one of the job's logs. Result: {"size", "inode", "disk"}, and the bytes.

    `disk` tells machines' own file systems apart, and is 0 for one that may be shared.
    A negative offset counts from the end. Never waits. A missing file is NotFound.
    """

    path: str
    offset: Annotated[int, Meta(ge=-(2**62), le=2**62)]


class Watch(NodeRequest, frozen=True, tag="watch"):
    """As `Read`, for an onlooker: it acknowledges nothing, and never holds the job up.

    Result: {"offset": that of the first record, "end"}. What is no longer at hand is skipped.
    """

    offset: _Number


class Type(NodeRequest, frozen=True, tag="type"):
    """An onlooker's data goes to standard input. Result: {"closed": it was not taken}."""

    rank: _Number | None = None  # by default, all that read it


class WriteFile(NodeRequest, frozen=True, tag="write-file"):
    """A piece of a file for a node of a running job. It gets its name with the `last`. Result: {}.

    `draft` tells this copy from others that are on their way to the same path.
    """

    path: str
    draft: _Number
    offset: _Number
    last: bool = False
    mode: Annotated[int, Meta(ge=0, le=0o777)] = 0o600
    times: tuple[_Number, _Number] | None = None  # of access and change, in nanoseconds


class ListProcesses(NodeRequest, frozen=True, tag="processes"):
    """Result: {}, and as its data a JSON list of the part's processes on that node."""


StreamRequest = Read | Write | Resize | ReadFile | Watch | Type | WriteFile | ListProcesses
