"""A part's input and output, as `headway.protocol.streams` serves them to an attached client."""

import contextlib
import fcntl
import math
import os
import struct
import termios
import tty
from collections import deque
from collections.abc import Callable
from functools import partial

from headway.agent.messages import Ask, Reply
from headway.agent.supervisor.accounts import Account
from headway.agent.supervisor.context import Rank
from headway.agent.supervisor.poller import Poller
from headway.agent.supervisor.spawn import Descriptors
from headway.model.jobs import Program
from headway.protocol.streams import (
    CHUNK_BYTES,
    POLL_SECONDS,
    RECORD,
    Read,
    Resize,
    Type,
    Watch,
    Write,
)

_FILL_BYTES = 2 * CHUNK_BYTES  # one chunk on its way, and the next being gathered
_READ_BYTES = 128 * 1024
_PAST_BYTES = 256 * 1024  # of output that has been read, kept for onlookers
_UNREAD_SECONDS = 600.0  # how long leftovers are kept after the last sign of a reader
_READ_SECONDS = 15.0  # and the bare fact of the end, in case the last reply was lost


class Streams:
    """Buffers a part's output until it is read, and feeds its input, both by byte offset."""

    def __init__(self, poller: Poller, reply: Callable[[Reply], None]) -> None:
        self._poller = poller
        self._reply = reply
        self._sources: dict[int, tuple[int, int]] = {}  # by descriptor: rank and stream
        self._records: deque[bytes] = deque()
        self._start = self._end = 0  # the offsets that `_records` lie between
        self._past: deque[bytes] = deque()
        self._past_start = 0
        self._paused = False
        self._sinks: dict[int, int] = {}  # by descriptor: the offset that it has reached
        self._inputs: dict[int, int] = {}  # those descriptors, by rank
        self._input = bytearray()
        self._taken = 0  # the offset at the end of `_input`
        self._typed = 0  # how much of that came from onlookers
        self._input_ends = False
        self._terminal: int | None = None
        self._size: tuple[int, int] | None = None
        self._held: list[tuple[float, Ask]] = []
        self._started = self._finished = self._end_told = False
        self._drop_at = math.inf

    @property
    def unread(self) -> bool:
        return bool(self._records) or not self._end_told

    @property
    def wake_at(self) -> float:
        return min([self._drop_at, *(deadline for deadline, _ in self._held)])

    def expired(self, now: float) -> bool:
        return now >= self._drop_at and not self._held

    def connect(self, rank: Rank, program: Program, account: Account) -> Descriptors:
        """The ends for a rank's process. The caller closes them once it has started."""
        if program.terminal and rank.number == 0:
            return self._open_terminal(self._size or program.terminal, account)
        ends = {}
        for stream, path in ((1, rank.output), (2, rank.error)):
            if not path:
                opener = _raw_terminal if program.unbuffered and stream == 1 else _pipe
                ours, ends[stream] = opener(account)
                self._add_source(ours, rank.number, stream)
        if not rank.input and program.input_rank in (None, rank.number):
            ends[0], ours = _pipe(account)
            self._add_sink(ours)
            self._inputs[rank.number] = ours
        return ends

    def started(self) -> None:
        self._started = True
        self._feed()

    def add(self, rank: int, stream: int, data: bytes) -> None:
        self._records.append(RECORD.pack(rank, stream, len(data)) + data)
        self._end += RECORD.size + len(data)

    def drain(self) -> None:
        """Every writer is gone, so what is left is bounded by the size of the pipes."""
        for descriptor in list(self._sources):
            for _ in range(64):  # unless a pipe was passed to a process outside the job
                if not self._collect(descriptor):
                    break
            if descriptor in self._sources:
                self._close_source(descriptor)
        for descriptor in list(self._sinks):
            self._close_sink(descriptor)

    def finish(self, now: float) -> None:
        self.drain()
        self._started = self._finished = True
        self._input.clear()
        self._drop_at = now + _UNREAD_SECONDS

    def ask(self, ask: Ask, now: float) -> None:
        request = ask.request
        if isinstance(request, Resize):
            self._resize((request.rows, request.columns))
            self._reply(Reply(ask.call))
        elif isinstance(request, Type):
            self._reply(Reply(ask.call, {"closed": not self._type(ask.data, request.rank)}))
        else:
            self._held.append((now + POLL_SECONDS, ask))

    def forget_requests(self) -> None:
        """The agent that asked is gone."""
        self._held.clear()

    def serve(self, now: float) -> None:
        """Answer each request that has news, or has waited long enough."""
        held, self._held = self._held, []
        for deadline, ask in held:
            request, due = ask.request, now >= deadline
            if isinstance(request, Read):
                reply = self._read(ask.call, request.offset, due, now)
            elif isinstance(request, Watch):
                reply = self._watch(ask.call, request.offset, due)
            else:
                assert isinstance(request, Write)
                reply = self._write(ask.call, request, ask.data, due)
            if reply:
                self._reply(reply)
            else:
                self._held.append((deadline, ask))

    def _read(self, call: int, offset: int, due: bool, now: float) -> Reply | None:
        while self._records and self._start + len(self._records[0]) <= offset:
            self._past.append(self._records.popleft())
            self._start += len(self._past[-1])
        while self._start - self._past_start > _PAST_BYTES:
            self._past_start += len(self._past.popleft())
        self._throttle()
        if self._finished:
            self._drop_at = now + (_UNREAD_SECONDS if self._records else _READ_SECONDS)
        if offset != self._start:
            message = f"Offset {offset} of this output is not at hand; it is at {self._start}."
            hint = "Only one client can read a job's output."
            error = {"kind": "Refused", "code": "bad-offset", "message": message, "hint": hint}
            return Reply(call, error=error)
        if not (self._records or self._finished or due):
            return None
        chunk, size = [], 0
        for record in self._records:
            if (size := size + len(record)) > CHUNK_BYTES:
                break
            chunk.append(record)
        end = self._finished and len(chunk) == len(self._records)
        if end:
            self._end_told = True
            self._drop_at = now + 4 * _READ_SECONDS  # a reader need not ask again
        return Reply(call, {"end": end}, b"".join(chunk))

    def _watch(self, call: int, offset: int, due: bool) -> Reply | None:
        if offset >= self._end and not (self._finished or due):
            return None
        chunk, first, reached = [], self._past_start, self._past_start
        for record in (*self._past, *self._records):
            if reached < offset:
                first += len(record)
            elif reached + len(record) - first > CHUNK_BYTES:
                break
            else:
                chunk.append(record)
            reached += len(record)
        end = self._finished and reached == self._end
        return Reply(call, {"offset": first, "end": end}, b"".join(chunk))

    def _type(self, data: bytes, rank: int | None) -> bool:
        if rank is not None:  # past the others' input, and only as much as there is room for
            with contextlib.suppress(KeyError, OSError):
                return self._inputs[rank] in self._sinks and os.write(self._inputs[rank], data) > 0
            return False
        if self._input_ends or not self._sinks or len(self._input) >= CHUNK_BYTES:
            return False
        self._input += data
        self._taken, self._typed = self._taken + len(data), self._typed + len(data)
        self._feed()
        return True

    def _write(self, call: int, request: Write, data: bytes, due: bool) -> Reply | None:
        closed = self._started and not self._sinks
        if not closed and not self._input_ends and request.offset <= self._taken - self._typed:
            if len(self._input) >= CHUNK_BYTES and data:
                if not due:
                    return None
            else:
                fresh = data[self._taken - self._typed - request.offset :]
                self._input += fresh
                self._taken += len(fresh)
                self._input_ends = request.end
                self._feed()
        return Reply(call, {"offset": self._taken - self._typed, "closed": closed})

    def _feed(self) -> None:
        if not self._started:
            return
        first = self._taken - len(self._input)
        for descriptor, offset in list(self._sinks.items()):
            try:
                if offset < self._taken:
                    piece = self._input[offset - first : offset - first + _READ_BYTES]
                    offset = self._sinks[descriptor] = offset + os.write(descriptor, piece)
            except BlockingIOError:
                pass
            except OSError:
                self._close_sink(descriptor)
                continue
            if offset < self._taken:
                self._poller.add_writer(descriptor, self._feed)
            elif self._input_ends:
                if os.isatty(descriptor):
                    with contextlib.suppress(OSError):
                        os.write(descriptor, b"\x04")  # how a terminal says that input has ended
                self._close_sink(descriptor)
            else:
                self._poller.remove_writer(descriptor)
        del self._input[: min(self._sinks.values(), default=self._taken) - first]

    def _collect(self, descriptor: int) -> bool:
        try:
            data = os.read(descriptor, _READ_BYTES)
        except BlockingIOError:
            return False
        except OSError:  # a terminal's way to end
            data = b""
        if data:
            self.add(*self._sources[descriptor], data)
            self._throttle()
        elif descriptor == self._terminal:
            self._poller.remove_reader(descriptor)  # closing it now would hang up on the job
        else:
            self._close_source(descriptor)
        return bool(data)

    def _throttle(self) -> None:
        full = self._end - self._start >= _FILL_BYTES
        if full != self._paused:
            self._paused = full
            for descriptor in self._sources:
                if full:
                    self._poller.remove_reader(descriptor)
                else:
                    self._poller.add_reader(descriptor, partial(self._collect, descriptor))

    def _open_terminal(self, size: tuple[int, int], account: Account) -> Descriptors:
        self._terminal, theirs = os.openpty()
        if account.foreign:
            os.fchown(theirs, account.uid, -1)
        self._resize(size)
        self._add_source(self._terminal, 0, 1)
        self._add_sink(os.dup(self._terminal))
        return {0: theirs, 1: theirs, 2: theirs}

    def _resize(self, size: tuple[int, int]) -> None:
        self._size = size
        if self._terminal is not None:
            rows, columns = (min(max(count, 0), 0xFFFF) for count in size)
            fcntl.ioctl(self._terminal, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def _add_source(self, descriptor: int, rank: int, stream: int) -> None:
        os.set_blocking(descriptor, False)
        self._sources[descriptor] = (rank, stream)
        self._poller.add_reader(descriptor, partial(self._collect, descriptor))

    def _add_sink(self, descriptor: int) -> None:
        os.set_blocking(descriptor, False)
        self._sinks[descriptor] = 0

    def _close_source(self, descriptor: int) -> None:
        self._poller.remove_reader(descriptor)
        del self._sources[descriptor]
        os.close(descriptor)
        if descriptor == self._terminal:
            self._terminal = None

    def _close_sink(self, descriptor: int) -> None:
        self._poller.remove_writer(descriptor)
        del self._sinks[descriptor]
        os.close(descriptor)


def _raw_terminal(account: Account) -> tuple[int, int]:
    ends = os.openpty()
    tty.setraw(ends[1])
    if account.foreign:
        os.fchown(ends[1], account.uid, -1)
    return ends


def _pipe(account: Account) -> tuple[int, int]:
    ends = os.pipe()
    if account.foreign:
        os.fchown(ends[0], account.uid, account.gid)  # or the job could not open /dev/stdout
    return ends
