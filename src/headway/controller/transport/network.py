"""The controller's ZeroMQ socket. Only known keys get as far as sending a message."""

import asyncio
import logging
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import msgspec
import zmq
from zmq.utils import z85

from headway.model import limits
from headway.model.errors import Invalid, Refused
from headway.protocol import decoding, link
from headway.protocol.local import LocalServer

log = logging.getLogger(__name__)

_encode = msgspec.msgpack.Encoder().encode
_AT_A_GO = 2000  # messages, before the rest of the controller has its turn


class Sender(NamedTuple):
    route: bytes
    key: str
    frame: zmq.Frame

    @property
    def address(self) -> str:
        """Where the connection comes from; empty for a local one."""
        try:
            found = str(self.frame.get("Peer-Address"))
        except zmq.ZMQError:
            return ""
        return "" if found.startswith("localhost") else found.removeprefix("::ffff:")


def reserve(address: str) -> tuple[socket.socket, str, str]:
    """Hold HOST:PORT without listening, so that callers are refused at once.

    Gives the socket that holds it, the address in numbers, and the endpoint for other machines.
    """
    host, _, port = address.rpartition(":")
    if not host or not port.isascii() or not port.isdigit() or int(port) > 65535:
        hint = "Write it like 10.0.0.5:7117, or 0.0.0.0:7117 for every address."
        raise Invalid(f"{address!r} is not an address to listen on.", hint, "bad-address")
    with _explained(address):
        found = socket.getaddrinfo(host.strip("[]"), int(port), type=socket.SOCK_STREAM)
        family, *_, place = min(found, key=lambda each: each[0])
        placeholder = socket.socket(family)
        placeholder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        placeholder.bind(place)
    number, port = placeholder.getsockname()[:2]
    numeric = f"[{number}]:{port}" if family == socket.AF_INET6 else f"{number}:{port}"
    name = socket.getfqdn() if number in ("0.0.0.0", "::") else host
    return placeholder, numeric, f"tcp://{name}:{port}"


@contextmanager
def _explained(address: str) -> Iterator[None]:
    try:
        yield
    except (OSError, UnicodeError, zmq.ZMQError) as error:
        hint = "Give an address of this machine, and a port that is free."
        cause = getattr(error, "strerror", error)
        raise Refused(f"Cannot listen on {address}: {cause}.", hint, "cannot-listen") from None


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
        # A connection whose other end has vanished would otherwise stay for ever.
        self._router.tcp_keepalive = 1
        self._loop = asyncio.get_running_loop()
        self._drain_due = False

    def bind(self, endpoint: str) -> None:
        self._router.bind(endpoint)

    def listen(self, address: str) -> str:
        """Bind HOST:PORT, and give the endpoint at which other machines find it."""
        placeholder, numeric, endpoint = reserve(address)
        with placeholder, _explained(address):
            self._router.ipv6 = placeholder.family == socket.AF_INET6
            self._router.bind(f"tcp://{numeric}")
        return endpoint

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
        self._router.send(route, zmq.SNDMORE)
        self._router.send(_encode(message))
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
            message = decoding.to_controller(frame.buffer if whole else b"")
            key = str(frame.get("User-Id"))
            self._on_message(Sender(route, key, frame), message)
        self._drain_soon()

    def _check_keys(self) -> None:
        """Answer ZeroMQ's authentication requests, as its RFC 27 lays them out."""
        while int(self._gate.getsockopt(zmq.EVENTS)) & zmq.POLLIN:
            version, number, _, address, _, mechanism, *proof = self._gate.recv_multipart()
            key = z85.encode(proof[0]) if mechanism == b"CURVE" else b""
            admitted = bool(key) and self._admits(key.decode())
            if not admitted:
                log.info("Refused a connection from %r with an unknown key.", address.decode())
            verdict = b"200" if admitted else b"400"
            self._gate.send_multipart([version, number, verdict, b"", key, b""])
