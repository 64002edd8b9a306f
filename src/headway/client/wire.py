"""A connection to the cluster that carries on across restarts. Standard library only.

`headway.protocol.requests` lists what can be asked.
"""

from __future__ import annotations

import _socket  # `socket` would add a fifth to the start-up of a command
import json
import os
import sys
import time
from binascii import b2a_base64

from headway.client.news import tell
from headway.model.errors import Forbidden, HeadwayError, Invalid, Unreachable
from headway.model.text import carried
from headway.protocol import frames
from headway.protocol.home import SYSTEM_HOME, Home

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any, Literal, overload

    from headway.protocol.typed import accounting, views

PATIENCE = 30.0  # seconds for which a request is tried again while the controller is away
_AFTER_STOP = 10.0  # a controller stopped for longer than this is not just restarting
_NOTED = ("submit", "open-pool", "dry-run", "update", "apply-config")
_FOR_EVER = float("inf")
_SILENCE = 120.0  # before a request on an open connection is sent afresh


class Asker:
    """Whatever can carry a request to the controller. The type of a reply follows from its `op`."""

    tell: Callable[[str], None] | None = None  # for news of delays, and the controller's notes

    def exchange(self, request: dict[str, Any]) -> tuple[Any, bytes]:
        raise NotImplementedError

    if TYPE_CHECKING:

        @overload
        def ask(self, op: Literal["show"], /, **fields: Any) -> views.JobView: ...
        @overload
        def ask(self, op: Literal["jobs"], /, **fields: Any) -> views.JobPage: ...
        @overload
        def ask(self, op: Literal["find"], /, **fields: Any) -> views.Found: ...
        @overload
        def ask(self, op: Literal["tasks"], /, **fields: Any) -> views.Counted: ...
        @overload
        def ask(self, op: Literal["task-states"], /, **fields: Any) -> views.TaskStates: ...
        @overload
        def ask(self, op: Literal["use"], /, **fields: Any) -> views.Use: ...
        @overload
        def ask(self, op: Literal["log-files"], /, **fields: Any) -> views.LogParts: ...
        @overload
        def ask(self, op: Literal["wait"], /, **fields: Any) -> views.Jobs: ...
        @overload
        def ask(self, op: Literal["why", "dry-run"], /, **fields: Any) -> views.Explanation: ...
        @overload
        def ask(
            self,
            op: Literal[
                "cancel", "hold", "release", "requeue", "signal", "update", "suspend", "resume"
            ],
            /,
            **fields: Any,
        ) -> views.Acted: ...
        @overload
        def ask(self, op: Literal["nodes"], /, **fields: Any) -> views.Nodes: ...
        @overload
        def ask(self, op: Literal["occupancy"], /, **fields: Any) -> views.Occupancy: ...
        @overload
        def ask(self, op: Literal["partitions"], /, **fields: Any) -> views.Partitions: ...
        @overload
        def ask(self, op: Literal["queues"], /, **fields: Any) -> views.Queues: ...
        @overload
        def ask(self, op: Literal["attributes"], /, **fields: Any) -> views.Attributes: ...
        @overload
        def ask(self, op: Literal["reserve"], /, **fields: Any) -> views.ReservationView: ...
        @overload
        def ask(self, op: Literal["reservations"], /, **fields: Any) -> views.Reservations: ...
        @overload
        def ask(self, op: Literal["plan"], /, **fields: Any) -> views.Plan: ...
        @overload
        def ask(self, op: Literal["status"], /, **fields: Any) -> views.Status: ...
        @overload
        def ask(self, op: Literal["summary"], /, **fields: Any) -> views.Summary: ...
        @overload
        def ask(self, op: Literal["projects"], /, **fields: Any) -> accounting.Projects: ...
        @overload
        def ask(self, op: Literal["classes"], /, **fields: Any) -> accounting.Classes: ...
        @overload
        def ask(self, op: Literal["report"], /, **fields: Any) -> accounting.Report: ...
        @overload
        def ask(self, op: Literal["audit"], /, **fields: Any) -> accounting.AuditPage: ...
        @overload
        def ask(self, op: str, /, **fields: Any) -> Any: ...

    def ask(self, op: str, /, **fields: Any) -> Any:
        reply = self.exchange({"op": op, **fields})[0]
        if self.tell and op in _NOTED:
            for note in reply.get("notes", ()):
                self.tell(note)
        if fields.get("raw"):
            from headway.client.records import completed

            for view in reply.get("jobs", [reply]):
                view["record"] = completed(view["record"])
        return reply

    def pages(self, **fields: Any) -> Iterator[views.JobView]:
        """The views of all the jobs that a `jobs` request lists."""
        cursor = None
        while True:
            page = self.ask("jobs", cursor=cursor, **fields)
            yield from page["jobs"]
            if (cursor := page["next"]) is None:
                return


class Connection(Asker):
    """To a home's daemons on this host. It takes one request at a time, so one for each thread."""

    def __init__(
        self,
        home: Home | None = None,
        token: str | None = None,
        patience: float = PATIENCE,
        tell: Callable[[str], None] | None = None,
    ) -> None:
        self.home = home or Home()
        self.token = token
        self.patience = patience
        self.tell = tell
        self.via: str | None = None  # the directory of the one daemon to ask
        self.silence = _SILENCE
        self._socket: _socket.socket | None = None
        self._has_worked = False

    def another(self, patience: float | None = None) -> Connection:
        return Connection(self.home, self.token, self.patience if patience is None else patience)

    def outwait(self) -> None:
        """For a job's steps: wait for the controller for as long as the job lives."""
        self.patience = _FOR_EVER

    def close(self) -> None:
        if self._socket is not None:
            self._socket.close()
            self._socket = None

    def exchange(
        self, request: dict[str, Any], data: bytes = b"", once: str = ""
    ) -> tuple[Any, bytes]:
        """A request keeps its id however often it is sent, so it takes effect once.

        `once` is that id, for a caller who may itself be made to repeat the request.
        """
        header = {"version": frames.VERSION, "seq": 1, "id": once or os.urandom(16).hex()}
        frame = frames.pack(_encode({**header, "token": self.token, "request": request}), data)
        began, pause, told = 0.0, 0.01, False
        while True:
            try:
                return self._try(frame)
            except OSError:
                problem: HeadwayError | None = None
            except Unreachable as error:
                if error.code == "node-unreachable":
                    raise
                problem = error  # an agent that cannot reach the controller
            except Invalid as error:
                if error.code != "protocol-version" or self.patience != _FOR_EVER:
                    raise
                problem = error  # we have been installed, and the controller is about to follow
            began = began or time.monotonic()
            waited = time.monotonic() - began
            fails_over = problem is not None and os.path.exists(self.home.store_url)
            if waited >= self.patience or not (fails_over or self._may_return()):
                raise problem or self._not_running()
            if self.tell and waited > 1 and not told:
                self.tell("The controller does not answer; waiting for it.")
                told = True
            time.sleep(pause)
            pause = min(2 * pause, 0.25)

    def _try(self, frame: bytes) -> tuple[Any, bytes]:
        try:
            channel = self._socket = self._socket or self._connect()
            channel.sendall(frame, _socket.MSG_NOSIGNAL)
            header_size, data_size = frames.LENGTHS.unpack(_receive(channel, frames.LENGTHS.size))
            reply = json.loads(_receive(channel, header_size))
            data = bytes(_receive(channel, data_size))
        except BaseException:  # after Ctrl-C too, the reply must not be taken for the next one's
            self.close()
            raise
        if "error" in reply:
            raise frames.error_from(reply["error"])
        self._has_worked = True
        return reply["result"], data

    def _connect(self) -> _socket.socket:
        try:
            return self._connect_to_any()
        except PermissionError:
            message = f"You may not use the cluster in {self.home.path}."
            hint = "If it is somebody's personal cluster, unset HEADWAY_HOME to get your own."
            raise Forbidden(message, hint, "personal-cluster") from None

    def _connect_to_any(self) -> _socket.socket:
        failure = None
        for directory in self._daemons():
            channel = _socket.socket(_socket.AF_UNIX)
            try:
                frames.at_socket(directory, channel.connect)
                channel.settimeout(self.silence)
                return channel
            except OSError as error:
                channel.close()
                failure = failure or error
        raise failure or ConnectionError

    def _may_return(self) -> bool:
        """Whether this looks like a restart, and not like a cluster that nobody has started."""
        home = self.home
        if self._has_worked or (self.patience == _FOR_EVER and os.path.exists(home.path)):
            return True
        if os.path.exists(home.stop_mark):
            return time.time() - os.path.getmtime(home.stop_mark) < _AFTER_STOP
        return any(os.path.exists(f"{each}/socket") for each in self._daemons())

    def _daemons(self) -> Iterator[str]:
        """The controller, if it lives on this host, and else the agents, which pass requests on."""
        home = self.home
        if self.via:
            yield self.via
        elif os.path.exists(home.store_url):  # agents follow the leader, even if ours has frozen
            yield from map(home.node, home.node_names())
            yield home.controller
        else:
            yield home.controller
            if not os.path.exists(home.controller):
                yield from map(home.node, home.node_names())

    def _not_running(self) -> Unreachable:
        message = f"The cluster in {self.home.path} is not running."
        return Unreachable(message, "Start it with `headway up`.", "not-running")

    def start_if_personal(self) -> None:
        """Start a personal cluster that is not running, and say so on standard error."""
        home = self.home
        try:
            self._socket = self._socket or self._connect()
            return
        except OSError:
            pass
        if os.path.exists(home.options):
            with open(home.options) as file:
                is_ours = not json.load(file).get("shared")
        else:  # unless its daemons are run by hand, or it has joined another
            stores = map(os.path.exists, (home.store, home.store_url))
            is_ours = not any(stores) and not home.node_names()
        # A job that outlives `down` must not undo it.
        if is_ours and home.path != SYSTEM_HOME and "HEADWAY_JOB_ID" not in os.environ:
            _start_daemons(home)


def _start_daemons(home: Home) -> None:
    import subprocess

    command = [sys.executable, "-P", "-m", "headway.daemons", home.path]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
    if done.stdout:
        raise frames.error_from(json.loads(done.stdout))
    if done.returncode:
        raise HeadwayError(f"The cluster in {home.path} could not start.", code="cannot-start")
    tell(f"started a personal cluster in {home.path}; `headway down` stops it.")


def _encode(header: dict[str, Any]) -> bytes:
    text = json.dumps(header, ensure_ascii=False, separators=(",", ":"), default=_base64)
    try:
        return carried(text).encode()
    except UnicodeEncodeError as error:
        near = ascii(text[max(0, error.start - 20) : error.end + 20])
        hint = "It has half of a surrogate pair."
        raise Invalid(f"The text near {near} is not valid Unicode.", hint, "bad-text") from None


def _base64(value: object) -> str:
    if not isinstance(value, bytes):
        raise Invalid(f"A value of type {type(value).__name__} cannot be sent.", code="bad-request")
    return b2a_base64(value, newline=False).decode()


def _receive(channel: _socket.socket, size: int) -> bytearray:
    received = bytearray(size)
    rest = memoryview(received)
    while rest:
        if not (count := channel.recv_into(rest)):
            raise ConnectionResetError
        rest = rest[count:]
    return received
