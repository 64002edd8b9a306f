"""Requests that the controller checks and hands to a node, past the core and the store.

Streams are pulled, by byte offset. A reader has one request out at a time, which is its credit, and
asking from an offset acknowledges all before it. A supervisor that has buffered its fill stops
reading the job's pipes. Any request may be repeated, so a stream survives every restart on its way.
"""

import struct

from msgspec import Struct

CHUNK_BYTES = 512 * 1024  # the most that one request or reply carries
POLL_SECONDS = 5.0  # the longest that a node holds a request back for want of news

# A part's output on one node is a series of these records, each followed by its bytes: the rank,
# 1 for output or 2 for errors, and the length. A reply holds whole records.
RECORD = struct.Struct("!IBI")


class NodeRequest(Struct, frozen=True, tag_field="op", forbid_unknown_fields=True):
    node: str
    job: int
    attempt: int
    step: int


class Read(NodeRequest, frozen=True, tag="read"):
    """Result: {"end": bool}, and records. `end` says that nothing follows these.

    A part that the node does not know (yet, or any more) gives {"end": false, "unknown": true}
    after a short wait. Reading at the very end lets the node drop what it has kept.
    """

    offset: int


class Write(NodeRequest, frozen=True, tag="write"):
    """The data goes to standard input, and `end` closes it after that.

    Result: {"offset": how much the node has taken in all, "closed": nobody reads any more}.
    """

    offset: int
    end: bool = False


class Resize(NodeRequest, frozen=True, tag="resize"):
    """Result: {}."""

    rows: int
    columns: int


class ReadFile(NodeRequest, frozen=True, tag="read-file"):
    """A piece of one of the job's logs. Result: {"size", "inode"} of the file, and the bytes.

    A negative offset counts from the end. Never waits. A missing file is NotFound.
    """

    path: str
    offset: int


StreamRequest = Read | Write | Resize | ReadFile
