"""Carry an attached job's or step's input and output: a thread for each node, and one for input."""

from __future__ import annotations

import contextlib
import os
import select
import struct
import threading

from headway.client.wire import Connection
from headway.model.errors import HeadwayError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

_RECORD = struct.Struct("!IBI")  # as headway.protocol.streams.RECORD, which would load msgspec
_EXIT = 3  # in place of a stream
_LONGEST_LINE = 1 << 16
_INPUT_BYTES = 1 << 18
_RETRY_SECONDS = 0.1
_REMINDER_SECONDS = 5.0  # less than a node keeps anything that it has been asked for


class Printer:
    """Writes to this process's output and errors. Lines of several ranks are kept whole."""

    def __init__(self, size: int, label: bool, on_closed: Callable[[], None]) -> None:
        self.by_line = size > 1 or label
        # The descriptor for a rank's stream, or None to drop it.
        self.route: Callable[[int, int], int | None] = lambda rank, stream: stream
        self.on_exit: Callable[[int, int], None] = lambda rank, code: None
        self._width = len(str(size - 1)) if label else 0
        self._on_closed = on_closed
        self._unfinished: dict[tuple[int, int], bytes] = {}
        self._lock = threading.Lock()
        self.closed = False
        self.failure: OSError | None = None  # unless it was only that the reader had left

    def write(self, rank: int, stream: int, data: bytes) -> None:
        with self._lock:
            if stream == _EXIT:
                self.on_exit(rank, int(data))
                return
            if self.by_line:
                data = self._unfinished.pop((rank, stream), b"") + data
                end = data.rfind(b"\n") + 1
                if len(data) - end < _LONGEST_LINE:
                    data, self._unfinished[rank, stream] = data[:end], data[end:]
            self._emit(rank, stream, data)

    def write_records(self, records: bytes) -> None:
        start = 0
        while start < len(records):
            rank, stream, length = _RECORD.unpack_from(records, start)
            start += _RECORD.size + length
            self.write(rank, stream, records[start - length : start])

    def finish(self) -> None:
        with self._lock:
            for (rank, stream), rest in sorted(self._unfinished.items()):
                self._emit(rank, stream, rest)
            self._unfinished.clear()

    def _emit(self, rank: int, stream: int, data: bytes) -> None:
        if self._width and data:
            label = b"%*d: " % (self._width, rank)
            data = label + data.removesuffix(b"\n").replace(b"\n", b"\n" + label) + b"\n"
        rest = memoryview(data)
        while rest and not self.closed:
            try:
                if (descriptor := self.route(rank, stream)) is None:
                    return
                if not os.get_blocking(descriptor):
                    select.select([], [descriptor], [])
                rest = rest[os.write(descriptor, rest) :]
            except BlockingIOError:
                continue
            except OSError as error:
                self.closed = True
                self.failure = None if isinstance(error, BrokenPipeError) else error
                self._on_closed()


class Streams:
    """The streams of one attempt or step. They carry on from their offsets after any break."""

    def __init__(
        self, connection: Connection, part: dict[str, int], nodes: Sequence[str], printer: Printer
    ) -> None:
        self._connection = connection
        self._part = part
        self._nodes = nodes
        self._printer = printer
        self._ended = threading.Event()
        self.unheard: list[str] = []  # nodes on which it never began, or that have lost it all
        self._offsets = dict.fromkeys(nodes, 0)  # how much has come from each
        self._readers = [
            threading.Thread(target=self._read, args=(node,), daemon=True) for node in nodes
        ]
        self.incomplete: list[str] = []  # nodes whose output could not be read to its end
        for reader in self._readers:
            reader.start()

    def send_input(self, source: int | None) -> None:
        """From a file descriptor, or nothing at all."""
        threading.Thread(target=self._feed, args=(source,), daemon=True).start()

    def resize(self, rows: int, columns: int) -> None:
        request = {"op": "resize", "node": self._nodes[0], "rows": rows, "columns": columns}
        with contextlib.closing(self._connection.another(0)) as connection:
            self._try(connection, request)

    def finish(self) -> None:
        """The processes have ended: print what is left of their output."""
        self._ended.set()
        for reader in self._readers:
            reader.join(_REMINDER_SECONDS)
            while reader.is_alive():
                self._remind()
                reader.join(_REMINDER_SECONDS)
        self._printer.finish()

    def _remind(self) -> None:
        """A pager may keep the readers waiting for hours, and nodes drop what nobody asks for."""
        with contextlib.closing(self._connection.another(0)) as connection:
            for node, offset in list(self._offsets.items()):
                self._try(connection, {"op": "read", "node": node, "offset": offset})

    def _try(
        self, connection: Connection, request: dict[str, Any], data: bytes = b""
    ) -> tuple[dict[str, Any], bytes]:
        try:
            return connection.exchange(request | self._part, data)
        except HeadwayError:
            return {"failed": True}, b""

    def _read(self, node: str) -> None:
        offset, failures = 0, 0
        with contextlib.closing(self._connection.another()) as connection:
            while True:
                had_ended = self._ended.is_set()
                result, data = self._try(connection, {"op": "read", "node": node, "offset": offset})
                self._offsets[node] = offset = offset + len(data)
                self._printer.write_records(data)
                if result.get("end"):
                    if data:  # so that the node may drop its copy
                        self._try(connection, {"op": "read", "node": node, "offset": offset})
                    return
                if had_ended and result.get("unknown"):
                    (self.incomplete if offset else self.unheard).append(node)
                    return
                if result.get("failed"):
                    failures += had_ended
                    if failures > 5 / _RETRY_SECONDS:  # long enough for an agent to restart
                        self.incomplete.append(node)
                        return
                    threading.Event().wait(_RETRY_SECONDS)

    def _feed(self, source: int | None) -> None:
        offset, listening = 0, list(self._nodes)
        with contextlib.closing(self._connection.another()) as connection:
            while listening:
                data = b"" if source is None else self._next_input(source)
                listening = [n for n in listening if self._write(connection, n, offset, data)]
                offset += len(data)
                if not data:
                    return

    def _next_input(self, source: int) -> bytes:
        """Nothing is taken once the job has ended, nor from a terminal in the background."""
        try:
            while not self._ended.is_set():
                if in_background(source):
                    self._ended.wait(0.5)
                elif select.select([source], [], [], 0.2)[0] and not self._ended.is_set():
                    return os.read(source, _INPUT_BYTES)
        except OSError:
            pass
        return b""

    def _write(self, connection: Connection, node: str, offset: int, data: bytes) -> bool:
        """False once the node wants no more."""
        taken = offset
        while not self._ended.is_set():
            request = {"op": "write", "node": node, "offset": taken, "end": not data}
            result, _ = self._try(connection, request, data[taken - offset :])
            if result.get("closed"):
                return False
            if result.get("failed") or result.get("unknown"):
                self._ended.wait(_RETRY_SECONDS)
            elif (taken := max(offset, result["offset"])) >= offset + len(data):
                return True
        return False


def in_background(descriptor: int) -> bool:
    try:
        return os.tcgetpgrp(descriptor) != os.getpgrp()
    except OSError:
        return False
