"""The agent's two sockets to whichever of its controllers answers."""

import asyncio
import logging
import os
from collections.abc import Callable

import msgspec
import zmq
from zmq.utils.monitor import recv_monitor_message

from headway.agent.identity import Identity
from headway.protocol import link
from headway.protocol.transport import addresses, decoding, pieces

log = logging.getLogger(__name__)

REFUSALS = (
    zmq.EVENT_HANDSHAKE_FAILED_AUTH
    | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL
    | zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL
)
_FAILURES = REFUSALS | zmq.EVENT_DISCONNECTED | zmq.EVENT_CONNECT_RETRIED
_CONNECT_SECONDS = 5.0
_LONGEST_PAUSE_SECONDS = 0.5
_PING_MILLISECONDS, _PONG_MILLISECONDS = 2000, 4000

encode = msgspec.msgpack.Encoder().encode

Socket = zmq.Socket[bytes]


def dial(
    context: zmq.Context[Socket],
    endpoint: str,
    ipv6: bool,
    controller_key: str,
    public: str,
    secret: str,
) -> tuple[Socket, Socket]:
    """A socket that is connecting, and the monitor that tells how that goes."""
    socket = context.socket(zmq.DEALER)
    socket.linger = 0
    socket.sndhwm = 0  # sessions and clients' windows bound what is queued
    socket.ipv6 = ipv6
    if endpoint.startswith("tcp:"):
        # ZeroMQ's own thread answers these, so they tell a frozen controller from a busy one.
        socket.heartbeat_ivl, socket.heartbeat_timeout = _PING_MILLISECONDS, _PONG_MILLISECONDS
    socket.curve_serverkey = controller_key.encode()
    socket.curve_publickey = public.encode()
    socket.curve_secretkey = secret.encode()
    address = f"inproc://monitor-{os.urandom(8).hex()}"
    monitor = socket.get_monitor_socket(zmq.EVENT_HANDSHAKE_SUCCEEDED | _FAILURES, address)
    try:
        socket.connect(endpoint)
    except zmq.ZMQError:
        hang_up(socket, monitor)
        raise
    return socket, monitor


def hang_up(socket: Socket, monitor: Socket) -> None:
    socket.disable_monitor()
    monitor.close(0)
    socket.close(0)


class Dialer:
    """Any failure replaces both sockets, so that nothing stale is delivered afterwards."""

    def __init__(
        self,
        identity: Identity,
        on_up: Callable[[], None],
        on_down: Callable[[], None],
        on_message: Callable[[link.ToAgent | link.Unreadable], None],
    ) -> None:
        self._ways = addresses.ways_to(identity.controllers)
        self._keys = (identity.controller_key, identity.public, identity.secret)
        self._on_up, self._on_down, self._on_message = on_up, on_down, on_message
        self._loop = asyncio.get_running_loop()
        self._context: zmq.Context[Socket] = zmq.Context()
        self._lines: list[tuple[Socket, Socket]] = []
        self._assemblies: dict[Socket, pieces.Assembly] = {}
        self._handshakes = self._turn = 0
        self._pause = 0.0
        self._complaints: set[str] = set()
        self._timer = self._loop.call_later(0, self._dial)

    def send(self, message: link.ToController) -> None:
        """Without a connection the message is dropped."""
        if self._handshakes == 2:
            socket = self._lines[0 if isinstance(message, link.Up) else 1][0]
            try:
                for packet in pieces.split(encode(message)):
                    socket.send(packet, zmq.NOBLOCK)
            except zmq.Again:
                return  # the monitor is about to say why
            # Sending may have used up the edge that announces incoming messages.
            self._loop.call_soon(self._receive, socket)

    def redial(self, why: str) -> None:
        complaint = f"The controller at {self._way[0]} {why}."
        is_the_only = self._ways[0][0] == self._ways[-1][0]
        if complaint not in self._complaints and (self._handshakes or is_the_only):
            log.warning("%s Trying again.", complaint)
            self._complaints.add(complaint)
        self._drop()
        self._on_down()
        self._turn += 1
        self._pause = min(_LONGEST_PAUSE_SECONDS, 1.2 * self._pause + 0.01)
        self._timer = self._loop.call_later(self._pause, self._dial)

    def add_endpoints(self, endpoints: tuple[str, ...]) -> None:
        """`endpoints` begins with those that we know."""
        self._turn %= len(self._ways)
        self._ways = addresses.ways_to(endpoints)

    def close(self) -> None:
        self._drop()
        self._context.term()

    @property
    def _way(self) -> tuple[str, bool]:
        return self._ways[self._turn % len(self._ways)]

    def _dial(self) -> None:
        self._timer = self._loop.call_later(_CONNECT_SECONDS, self.redial, "does not answer")
        for _ in range(2):
            try:
                socket, monitor = dial(self._context, *self._way, *self._keys)
            except zmq.ZMQError as error:
                self.redial(f"cannot be dialled: {error}")
                return
            self._lines.append((socket, monitor))
            self._assemblies[socket] = pieces.Assembly()
            for each, handler in ((socket, self._receive), (monitor, self._watch)):
                self._loop.add_reader(each.fileno(), handler, each)
                self._loop.call_soon(handler, each)

    def _drop(self) -> None:
        self._timer.cancel()
        for socket, monitor in self._lines:
            self._loop.remove_reader(socket.fileno())
            self._loop.remove_reader(monitor.fileno())
            hang_up(socket, monitor)
        self._lines, self._assemblies, self._handshakes = [], {}, 0

    def _watch(self, monitor: Socket) -> None:
        while _readable(monitor):
            event = recv_monitor_message(monitor)["event"]
            if event == zmq.EVENT_HANDSHAKE_SUCCEEDED:
                self._handshakes += 1
                if self._handshakes == 2:
                    self._timer.cancel()
                    self._on_up()
                continue
            for socket, _ in self._lines:
                self._receive(socket)  # its last words, such as a suspended lease
            refused = event == zmq.EVENT_HANDSHAKE_FAILED_AUTH
            self.redial("refuses this node's key" if refused else "cannot be reached")

    def _receive(self, socket: Socket) -> None:
        while _readable(socket):
            message = decoding.to_agent(socket.recv(zmq.NOBLOCK))
            if isinstance(message, link.Piece) and (whole := self._assemblies[socket].add(message)):
                message = decoding.to_agent(whole)
            self._pause = 0.0
            self._complaints.clear()
            self._on_message(message)


_EVENTS, _POLLIN = int(zmq.EVENTS), int(zmq.POLLIN)


def _readable(socket: Socket) -> bool:
    return not socket.closed and bool(int(socket.get(_EVENTS)) & _POLLIN)
