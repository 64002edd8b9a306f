"""The controller's ZeroMQ socket. Only known keys get as far as sending a message."""

import asyncio
import logging
from collections import defaultdict, deque
from collections.abc import Callable
from contextlib import closing
from typing import NamedTuple

import msgspec
import zmq
from zmq.utils import z85

from headway.controller.transport.listening import Port, explained
from headway.model import limits
from headway.protocol import link
from headway.protocol.local import LocalServer
from headway.protocol.transport import addresses, decoding, pieces

log = logging.getLogger(__name__)

_encode = msgspec.msgpack.Encoder().encode
_LINES_PER_KEY = 6
_AT_A_GO = 2000  # messages, before the rest of the controller has its turn


class Sender(NamedTuple):
    route: bytes
    key: str
    frame: zmq.Frame

    @property
    def address(self) -> str:
        """Where the connection comes from; empty if from this machine."""
        try:
            found = str(self.frame.get("Peer-Address"))
        except zmq.ZMQError:
            return ""
        found = found.removeprefix("::ffff:")
        return "" if found.startswith("localhost") or addresses.is_loopback(found) else found


def hang_up_on(local: LocalServer) -> None:
    """Its clients then ask again, of whoever serves the socket next."""
    for peer in [peer for peers in local.peers.values() for peer in peers]:
        peer.close()


class Network:
    """The ROUTER socket to which agents and standbys connect, and its check of their keys."""

    def __init__(
        self,
        secret_key: str,
        admits: Callable[[str], bool],
        on_message: Callable[[Sender, link.ToController | link.Unreadable], None],
    ) -> None:
        self._admits = admits
        self._on_message = on_message
        self._context = zmq.Context()
        self._gate = self._context.socket(zmq.REP)
        self._gate.bind("inproc://zeromq.zap.01")
        self._router = self._context.socket(zmq.ROUTER)
        self._router.curve_server = True
        self._router.curve_secretkey = secret_key.encode()
        self._router.maxmsgsize = limits.MESSAGE_BYTES + limits.MIB
        self._router.backlog = 4096
        self._router.sndhwm = 16_384  # messages or pieces, for each peer
        # A connection whose other end has vanished would otherwise stay for ever.
        self._router.tcp_keepalive = 1
        self._loop = asyncio.get_running_loop()
        self._drain_due = False
        self._refused: deque[tuple[bytes, bytes]] = deque(maxlen=1000)
        self._lines: dict[bytes, pieces.Assembly] = {}  # of the routes that know of pieces
        self._routes: defaultdict[str, deque[bytes]] = defaultdict(deque)  # those, by key

    def bind(self, endpoint: str) -> None:
        self._router.bind(endpoint)

    def listen(self, address: str) -> str:
        """Bind HOST:PORT, and give the endpoint at which other machines find it."""
        with closing(Port(address)) as port, explained(address):
            for host in port.hosts:
                self._router.ipv6 = ipv6 = ":" in host
                self._router.bind(f"tcp://{f'[{host}]' if ipv6 else host}:{port.number}")
        return port.endpoint

    def start(self) -> None:
        self._loop.add_reader(self._gate.fileno(), self._check_keys)
        self._loop.add_reader(self._router.fileno(), self._drain)
        self._check_keys()
        self._drain()

    def close(self) -> None:
        for each in (self._gate, self._router):
            self._loop.remove_reader(each.fileno())
        self._context.destroy(linger=200)

    def send(self, route: bytes, message: link.ToAgent) -> None:
        """Never waits: what a slow or vanished agent misses, its next session puts right."""
        packet = _encode(message)
        for each in pieces.split(packet) if route in self._lines else (packet,):
            self._router.send(route, zmq.SNDMORE)
            self._router.send(each)
        self._drain_soon()  # sending may swallow the descriptor's one word of new input

    def _drain_soon(self) -> None:
        if not self._drain_due:
            self._drain_due = True
            self._loop.call_soon(self._drain)

    def _drain(self) -> None:
        self._drain_due = False
        router = self._router
        for _ in range(_AT_A_GO):
            if router.closed or not int(router.getsockopt(zmq.EVENTS)) & zmq.POLLIN:
                return
            route, frame = router.recv(), router.recv(copy=False)
            whole = not frame.more
            while router.getsockopt(zmq.RCVMORE):
                router.recv(copy=False)
            sender = Sender(route, str(frame.get("User-Id")), frame)
            self._take(sender, decoding.to_controller(frame.buffer if whole else b""))
        self._drain_soon()

    def _take(self, sender: Sender, message: link.ToController | link.Unreadable) -> None:
        if isinstance(message, link.Piece):
            self.send(sender.route, link.Receipt())
            if (packet := self._line(sender).add(message)) is None:
                return
            message = decoding.to_controller(packet)
        if isinstance(message, link.Up | link.Attach) and message.version >= pieces.SINCE_VERSION:
            self._line(sender)
        self._on_message(sender, message)

    def _line(self, sender: Sender) -> pieces.Assembly:
        """ZeroMQ does not say when a connection has gone, so only a key's latest are kept."""
        if sender.route not in self._lines:
            self._lines[sender.route] = pieces.Assembly()
            routes = self._routes[sender.key]
            routes.append(sender.route)
            if len(routes) > _LINES_PER_KEY:
                del self._lines[routes.popleft()]
        return self._lines[sender.route]

    def _check_keys(self) -> None:
        """Answer ZeroMQ's authentication requests, as its RFC 27 lays them out."""
        while int(self._gate.getsockopt(zmq.EVENTS)) & zmq.POLLIN:
            version, number, _, address, _, mechanism, *proof = self._gate.recv_multipart()
            key = z85.encode(proof[0]) if mechanism == b"CURVE" else b""
            admitted = bool(key) and self._admits(key.decode())
            if not admitted and (address, key) not in self._refused:  # it will try again and again
                self._refused.append((address, key))
                log.info("Refused a connection from %r with an unknown key.", address.decode())
            verdict = b"200" if admitted else b"400"
            self._gate.send_multipart([version, number, verdict, b"", key, b""])
