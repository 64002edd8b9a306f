"""Run a job or a step attached to this process: its streams, its signals and its end are ours."""

from __future__ import annotations

import contextlib
import math
import os
import signal
import threading
import time

from headway.client.attach.leases import Lease
from headway.client.attach.streams import Printer, Streams
from headway.client.wire import Connection
from headway.model.errors import HeadwayError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

    from headway.protocol.typed.drafts import Program, Submission
    from headway.protocol.typed.views import JobView, RunView, StepView

_STARTED = ("running", "suspended")
_RETRY_SECONDS = 0.5
_TWICE_SECONDS = 2.0  # a second Ctrl-C this soon cancels


class Attachment:
    """Make one, then call `run_job` or `run_step` once. Each gives the view of what has ended.

    `on_waiting` is called if it does not start at once, with the job's view or for a step with
    None; `on_started` with the view of the job or step. With `relay`, a step too is passed the
    SIGUSR1 and SIGUSR2 that we get.
    """

    handled: tuple[int, ...] = (
        signal.SIGINT,
        signal.SIGTERM,
        signal.SIGHUP,
        signal.SIGUSR1,
        signal.SIGUSR2,
    )

    def __init__(
        self,
        connection: Connection,
        *,
        label: bool = False,
        relay: bool = False,
        source: int | None = 0,
        on_waiting: Callable[[JobView | None], None] = lambda view: None,
        on_started: Callable[[Any], None] = lambda view: None,
    ) -> None:
        self._connection = connection
        self._patient = Connection(connection.home, connection.token, math.inf, connection.tell)
        self._label = label
        self._relay = relay
        self._source = source
        self._on_waiting = on_waiting
        self._on_started = on_started
        self._job = self._step = 0
        self._streams: Streams | None = None
        self._running = False  # known before the first output can appear
        self._interrupted_at = -math.inf
        self._last_aside: threading.Thread | None = None
        self._cancelled = False
        self.stopped_by: int | None = None  # the signal for which we cancelled it
        self.incomplete: list[str] = []  # nodes whose output was lost
        self._unheard: list[str] = []

    def run_job(self, submission: Submission, blobs: dict[str, bytes]) -> JobView:
        """The submission has rules.attached and program.streams set."""
        (self._job,) = self._connection.ask("submit", jobs=[submission], blobs=blobs)["ids"]
        with self._attached(Lease(self._connection, jobs=[self._job])):
            view = self._wait("started", patience=0.5)
            if view["state"] == "pending":
                self._on_waiting(view)
            followed = None
            while True:  # more than once only if a node could not start it
                while view["state"] == "pending":
                    view = self._wait("started")
                attempts = view["record"]["attempts"]
                if attempts and attempts[-1]["number"] != followed:
                    followed = attempts[-1]["number"]
                    with self._following(view, followed, submission["program"]):
                        view = self._wait_for_end_of(followed)
                if view["state"] not in ("pending", *_STARTED):
                    self._check_output(view)
                    return view

    def run_step(self, job: str, **step: Any) -> StepView:
        """`step` has the other fields of a `start-step` request."""
        reply = self._connection.ask("start-step", job=job, patience=1, **step)
        if reply["step"] is None:
            self._on_waiting(None)
        while reply["step"] is None:
            reply = self._patient.ask("start-step", job=job, **step)
        view: StepView = reply["step"]
        self._job, self._step = reply["job"], view["step"]
        lease = Lease(self._connection, steps=[[self._job, self._step]])
        with self._attached(lease), self._following(view, view["launch"], step["program"]):
            while view["state"] == "running":
                named = {"job": self._job, "attempt": view["launch"], "step": self._step}
                view = self._patient.ask("wait-step", **named)["step"]
        self._check_output(view)
        return view

    def _check_output(self, view: RunView) -> None:
        """Any other end is a failure already, and says more."""
        if (lost := self.incomplete + self._unheard) and view["state"] == "completed":
            message = f"It completed, but the last of its output on {lost[0]} was lost."
            raise HeadwayError(message, code="output-lost")

    def _wait(self, until: str, patience: float = 20) -> JobView:
        named = [str(self._job)]
        reply = self._patient.ask("wait", jobs=named, until=until, patience=patience, raw=True)
        return reply["jobs"][0]

    def _wait_for_end_of(self, launch: int) -> JobView:
        while True:
            view = self._wait("ended", patience=2)
            if view["state"] not in _STARTED or view["record"]["attempts"][-1]["number"] != launch:
                return view

    @contextlib.contextmanager
    def _attached(self, lease: Lease) -> Iterator[None]:
        handlers: dict[int, Any] = {}
        if threading.current_thread() is threading.main_thread():
            handlers = dict.fromkeys(self.handled, self._on_signal)
            handlers[signal.SIGWINCH] = self._on_resize
            if signal.getsignal(signal.SIGHUP) is signal.SIG_IGN:  # as under nohup
                handlers.pop(signal.SIGHUP, None)
        before = {number: signal.signal(number, each) for number, each in handlers.items()}
        try:
            yield
        finally:
            for number, each in before.items():
                signal.signal(number, each)
            lease.close()
            self._patient.close()

    @contextlib.contextmanager
    def _following(self, view: RunView, launch: int, program: Program) -> Iterator[None]:
        self._running = True
        self._on_started(view)
        part = {"job": self._job, "attempt": launch, "step": self._step}
        nodes = view["nodes"][:1] if program.get("runs") == "once" else view["nodes"]
        printer = self._printer(view)
        with raw_terminal(self._source if program.get("terminal") else None):
            self._streams = Streams(self._connection, part, nodes, printer)
            if not program.get("input"):
                self._streams.send_input(self._source)
            yield
            self._streams.finish()
        self.incomplete, self._unheard = self._streams.incomplete, self._streams.unheard
        self._streams, self._running = None, False
        if printer.failure:
            raise HeadwayError(_lost(printer.failure), code="output-lost")

    def _printer(self, view: RunView) -> Printer:
        printer = Printer(view["procs"], self._label, lambda: self._lose_output(printer))
        return printer

    def _lose_output(self, printer: Printer) -> None:
        self._cancel(signal.SIGPIPE, _lost(printer.failure) if printer.failure else "")

    def _on_signal(self, number: int, frame: object) -> None:
        if number in (signal.SIGUSR1, signal.SIGUSR2):
            if self._relay or not self._step:  # a step gets its job's signals directly
                self._pass_on(number)
            return
        if self._cancelled and number == signal.SIGINT:
            raise KeyboardInterrupt  # the lease will see to the rest
        now = time.monotonic()
        first = number == signal.SIGINT and now - self._interrupted_at > _TWICE_SECONDS
        self._interrupted_at = now
        if first and self._running:
            self._pass_on(number)
        else:
            self._cancel(number)

    def _on_resize(self, number: int, frame: object) -> None:
        if self._streams and os.isatty(1):
            columns, rows = os.get_terminal_size(1)
            self._streams.resize(rows, columns)

    def _pass_on(self, number: int) -> None:
        select = {"ids": [str(self._job)]}
        self._aside("signal", select=select, signal=number, target="main", step=self._step or None)

    def _cancel(self, number: int, reason: str = "") -> None:
        self._cancelled, self.stopped_by = True, self.stopped_by or int(number)
        if self._step:
            self._aside("stop-step", job=str(self._job), step=self._step)
        else:
            reason = reason or f"Its attached client got {signal.Signals(number).name}."
            self._aside("cancel", select={"ids": [str(self._job)]}, reason=reason)

    def _aside(self, op: str, **fields: Any) -> None:
        """In a thread, which waits out a broken link; our own is in the middle of a wait."""
        earlier = self._last_aside

        def ask() -> None:
            if earlier:
                earlier.join()
            connection = self._connection.another(patience=math.inf)
            with contextlib.closing(connection), contextlib.suppress(HeadwayError):
                while any(
                    error["code"] == "node-unreachable"
                    for error in connection.ask(op, **fields).get("errors", ())
                ):
                    time.sleep(_RETRY_SECONDS)

        self._last_aside = threading.Thread(target=ask, daemon=True)
        self._last_aside.start()


def _lost(error: OSError) -> str:
    return f"The job's output could not be written: {error.strerror}."


def terminal_size() -> tuple[int, int]:
    """Rows and columns, for Program.terminal."""
    import shutil

    columns, rows = shutil.get_terminal_size()
    return rows, columns


@contextlib.contextmanager
def raw_terminal(descriptor: int | None) -> Iterator[None]:
    """Keys go straight to the job's terminal, which does the echoing and the signalling."""
    if descriptor is None or not os.isatty(descriptor):
        yield
        return
    import termios
    import tty

    settings = termios.tcgetattr(descriptor)
    tty.setraw(descriptor, termios.TCSADRAIN)
    try:
        yield
    finally:
        termios.tcsetattr(descriptor, termios.TCSADRAIN, settings)
