"""Typed messages over a Unix socket that never blocks, under any event loop."""

import contextlib
import socket
import struct
from collections.abc import Callable, Iterator
from typing import Any, Protocol

import msgspec

from headway.protocol import frames

_LENGTH = struct.Struct("!I")
_encode = msgspec.msgpack.Encoder().encode
_landing = memoryview(bytearray(256 * 1024))  # shared, since a fresh one for each read is slow


class Watcher(Protocol):
    """The part of asyncio's loop that a supervisor's much smaller one has too."""

    def add_reader(self, fd: int, callback: Callable[[], object], /) -> object: ...
    def add_writer(self, fd: int, callback: Callable[[], object], /) -> object: ...
    def remove_reader(self, fd: int, /) -> object: ...
    def remove_writer(self, fd: int, /) -> object: ...


def pack(value: object) -> bytes:
    body = _encode(value)
    return _LENGTH.pack(len(body)) + body


def whole_frames(data: bytes | bytearray, start: int = 0) -> Iterator[tuple[int, int]]:
    """Where the body of each complete frame begins and ends."""
    while (body := start + _LENGTH.size) <= len(data):
        start = body + _LENGTH.unpack_from(data, start)[0]
        if start > len(data):
            return
        yield body, start


def connect(directory: str) -> socket.socket | None:
    """A connection to the socket in `directory`, or None if nobody holds that any more."""
    connection = socket.socket(socket.AF_UNIX)
    connection.setblocking(False)
    try:
        frames.at_socket(directory, connection.connect)
    except (ConnectionRefusedError, FileNotFoundError, NotADirectoryError):
        connection.close()
        return None
    return connection


class Channel:
    """`send` only gathers messages; `flush` writes them as one frame."""

    def __init__(
        self,
        connection: socket.socket,
        watcher: Watcher,
        decoder: msgspec.msgpack.Decoder[Any],
        on_messages: Callable[["Channel", list[Any]], None],
        on_close: Callable[["Channel"], None],
    ) -> None:
        connection.setblocking(False)
        self.socket = connection
        self.open = True
        self.gathered: list[object] = []
        self._watcher = watcher
        self._decoder = decoder
        self._on_messages = on_messages
        self._on_close = on_close
        self._received = bytearray()
        self._unsent = bytearray()
        watcher.add_reader(connection.fileno(), self.read)

    def send(self, message: object) -> None:
        self.gathered.append(message)

    def flush(self) -> None:
        if self.gathered and self.open:
            waiting = bool(self._unsent)
            self._unsent += pack(self.gathered)
            if not waiting and not self._write():
                self._watcher.add_writer(self.socket.fileno(), self._resume)
        self.gathered.clear()

    def read(self) -> bool:
        """Deliver what has come. False if nothing had."""
        try:
            count = self.socket.recv_into(_landing)
        except BlockingIOError:
            return False
        except OSError:
            count = 0
        if not count:
            if self.open:
                self.close()
                self._on_close(self)
            return False
        received, messages, used = self._received, [], 0
        received += _landing[:count]
        for start, used in whole_frames(received):
            messages += self._decode(received[start:used])
        del received[:used]
        if messages:
            self._on_messages(self, messages)
        return True

    def close(self) -> None:
        if self.open:
            self.open = False
            self._watcher.remove_reader(self.socket.fileno())
            self._watcher.remove_writer(self.socket.fileno())
            self.socket.close()

    def _decode(self, frame: bytearray) -> list[Any]:
        """Leaves out what a later release has sent and this one cannot read."""
        try:
            return list(self._decoder.decode(frame))
        except msgspec.ValidationError:
            messages: list[Any] = []
            for raw in msgspec.msgpack.decode(frame, type=list[msgspec.Raw]):
                with contextlib.suppress(msgspec.ValidationError):
                    messages += self._decoder.decode(_encode([raw]))
            return messages

    def _resume(self) -> None:
        if self._write():
            self._watcher.remove_writer(self.socket.fileno())

    def _write(self) -> bool:
        try:
            del self._unsent[: self.socket.send(self._unsent)]
        except BlockingIOError:
            return False
        except OSError:
            self._unsent.clear()  # reading finds out that the peer is gone, after its last words
        return not self._unsent
