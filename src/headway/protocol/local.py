"""The serving end of a daemon's Unix socket. The controller and the agents both use it."""

import asyncio
import contextlib
import os
import pwd
import socket
import struct
from collections.abc import Callable

import msgspec

from headway.model import limits
from headway.model.errors import HeadwayError, Refused
from headway.protocol import frames

_NAME_SECONDS = 60.0
_UNANSWERED = 64  # requests of one connection; beyond that its further ones are left unread


def user_name(uid: int) -> str:
    """A user who has no name, as in some containers, goes by number."""
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)


def error_reply(seq: int, error: HeadwayError) -> bytes:
    return msgspec.json.encode({"seq": seq, "error": frames.error_fields(error)})


class Peer(asyncio.Protocol):
    """One client. Each request that is handed on must get exactly one `reply`."""

    def __init__(self, server: "LocalServer") -> None:
        self._server = server
        self._received = bytearray()
        self._unanswered = 0
        self._backed_up = False
        self._transport: asyncio.Transport
        self.user = ""
        self.open = True

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.Transport)
        self._transport = transport
        connection = transport.get_extra_info("socket")
        credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        name = self._server.name_of(struct.unpack("iII", credentials)[1])
        if name.done():
            self._admit(name)
        else:
            name.add_done_callback(self._admit)

    def _admit(self, name: asyncio.Future[str]) -> None:
        if not self.open or name.cancelled():
            return
        self.user = name.result()
        # Counted by user, so that one user cannot lock the others out.
        peers = self._server.peers.setdefault(self.user, set())
        peers.add(self)
        if len(peers) > limits.CONNECTIONS:
            message = f"{self.user} has reached the limit of {limits.CONNECTIONS:,} connections."
            self._hang_up(Refused(message, "Close some and try again.", "too-many-connections"))
        elif self._received:
            self._deliver()

    def connection_lost(self, exc: Exception | None) -> None:
        self.open = False
        self._server.peers.get(self.user, set()).discard(self)
        self._server.on_close(self)

    def data_received(self, data: bytes) -> None:
        self._received += data
        self._deliver()

    def pause_writing(self) -> None:
        self._backed_up = True

    def resume_writing(self) -> None:
        self._backed_up = False
        self._deliver()

    def reply(self, header: bytes, data: bytes = b"") -> None:
        self._unanswered -= 1
        if self.open:
            self._transport.write(frames.LENGTHS.pack(len(header), len(data)) + header + data)
            if self._received:
                asyncio.get_running_loop().call_soon(self._deliver)

    def close(self) -> None:
        self.open = False
        self._transport.close()

    def _deliver(self) -> None:
        received, start = self._received, frames.LENGTHS.size
        while self.open and len(received) >= start:
            if not self.user or self._backed_up or self._unanswered >= _UNANSWERED:
                self._transport.pause_reading()
                return
            header_size, data_size = frames.LENGTHS.unpack_from(received)
            try:
                frames.check_size(header_size + data_size)
            except HeadwayError as error:
                self._hang_up(error)
                return
            middle, end = start + header_size, start + header_size + data_size
            if len(received) < end:
                break
            header, data = bytes(received[start:middle]), bytes(received[middle:end])
            del received[:end]
            self._unanswered += 1
            self._server.on_request(self, header, data)
        if self.open:
            self._transport.resume_reading()

    def _hang_up(self, error: HeadwayError) -> None:
        self._transport.write(frames.pack(error_reply(0, error)))
        self.close()


class LocalServer:
    """Accepts clients, and hands on each request with the user that the kernel names."""

    def __init__(
        self,
        on_request: Callable[[Peer, bytes, bytes], None],
        on_close: Callable[[Peer], None] = lambda peer: None,
    ) -> None:
        self.on_request = on_request
        self.on_close = on_close
        self.peers: dict[str, set[Peer]] = {}
        self._names: dict[int, tuple[asyncio.Future[str], float]] = {}

    def name_of(self, uid: int) -> asyncio.Future[str]:
        """Looked up in a thread, so that a slow directory (LDAP) holds up only that user."""
        loop = asyncio.get_running_loop()
        name, asked_at = self._names.get(uid, (None, 0.0))
        if name is None or (name.done() and loop.time() - asked_at > _NAME_SECONDS):
            name = loop.run_in_executor(None, user_name, uid)
            self._names[uid] = (name, loop.time())
        return name

    async def listen(self, directory: str) -> asyncio.Server:
        """Serve `directory`/socket. The caller holds the directory's lock."""
        with contextlib.suppress(FileNotFoundError):
            os.unlink(f"{directory}/socket")
        listener = socket.socket(socket.AF_UNIX)
        frames.at_socket(directory, listener.bind)
        os.chmod(f"{directory}/socket", 0o666)  # who may do what is decided by name, per request
        loop = asyncio.get_running_loop()
        return await loop.create_unix_server(lambda: Peer(self), sock=listener, backlog=1024)
