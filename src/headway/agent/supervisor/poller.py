"""A supervisor's event loop. asyncio would double its memory and its cost for each task."""

import math
import os
import select
import signal
from collections.abc import Callable

Callback = Callable[[], object]


class Poller:
    """`wait` also returns when a child ends."""

    def __init__(self) -> None:
        self._poll = select.poll()
        self._readers: dict[int, Callback] = {}
        self._writers: dict[int, Callback] = {}
        woken, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda number, frame: None)
        self.add_reader(woken, lambda: os.read(woken, 256))

    def add_reader(self, fd: int, callback: Callback) -> None:
        self._readers[fd] = callback
        self._update(fd)

    def add_writer(self, fd: int, callback: Callback) -> None:
        self._writers[fd] = callback
        self._update(fd)

    def remove_reader(self, fd: int) -> None:
        if self._readers.pop(fd, None):
            self._update(fd)

    def remove_writer(self, fd: int) -> None:
        if self._writers.pop(fd, None):
            self._update(fd)

    def wait(self, seconds: float) -> None:
        timeout = None if seconds == math.inf else 1000 * min(max(seconds, 0.0), 3600.0)
        for fd, events in self._poll.poll(timeout):
            if events & ~select.POLLOUT and (reader := self._readers.get(fd)):
                reader()
            if events & ~select.POLLIN and (writer := self._writers.get(fd)):
                writer()

    def _update(self, fd: int) -> None:
        events = select.POLLIN * (fd in self._readers) | select.POLLOUT * (fd in self._writers)
        if events:
            self._poll.register(fd, events)
        else:
            self._poll.unregister(fd)
