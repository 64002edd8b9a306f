"""Send a long message in pieces.

ZeroMQ delivers a message only whole, and its pings wait behind it. On a slow line a long one would
therefore look like silence, and be cut off again and again.
"""

from collections.abc import Iterator

import msgspec

from headway.model import limits
from headway.protocol.link import Piece

SINCE_VERSION = 2
WHOLE_BYTES = 600 * 1024  # a stream's chunk, with its header, goes as it is
_PIECE_BYTES = 64 * 1024
_LONGEST_BYTES = limits.MESSAGE_BYTES + limits.MIB
_encode = msgspec.msgpack.Encoder().encode


def split(packet: bytes) -> Iterator[bytes]:
    if len(packet) <= WHOLE_BYTES:
        yield packet
        return
    for offset in range(0, len(packet), _PIECE_BYTES):
        yield _encode(Piece(offset, len(packet), packet[offset : offset + _PIECE_BYTES]))


class Assembly:
    """Puts one connection's pieces together. A message that lacks one is dropped."""

    def __init__(self) -> None:
        self._received = bytearray()

    def add(self, piece: Piece) -> bytes | None:
        """The message, if this piece completes it."""
        if piece.offset != len(self._received) or piece.size > _LONGEST_BYTES:
            self._received.clear()
        if piece.offset == len(self._received) and piece.size <= _LONGEST_BYTES:
            self._received += piece.data
        if not self._received or len(self._received) < piece.size:
            return None
        whole, self._received = bytes(self._received), bytearray()
        return whole
