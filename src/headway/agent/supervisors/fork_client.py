"""The agent's end of the fork server, which forks supervisors and errands on its behalf."""

import asyncio
import contextlib
import os
import socket
import subprocess

import msgspec

from headway.agent import interpreter, messages
from headway.model.errors import Unreachable
from headway.protocol import frames

_ERRANDS_AT_ONCE = 8  # for each user and kind, so that a hung file system stalls nobody else


class ForkClient:
    """Starts the fork server when it is needed, and asks it for supervisors and errands."""

    def __init__(self, log_path: str, open_files: int) -> None:
        self._log_path = log_path
        self._open_files = open_files
        self._process: subprocess.Popen[bytes] | None = None
        self._requests: socket.socket | None = None
        self._turns: dict[tuple[str | None, type], asyncio.Semaphore] = {}

    def supervisor(self, directory: str) -> None:
        """It can be connected to at once, though it has yet to be born."""
        with socket.socket(socket.AF_UNIX) as listener:
            frames.at_socket(directory, listener.bind)
            os.chmod(f"{directory}/socket", 0o600)
            os.chmod(directory, 0o711)
            listener.listen(1024)
            self._request(os.fsencode(directory), listener)

    async def errand(self, errand: messages.Errand, seconds: float) -> messages.Reply:
        turn = self._turns.setdefault(
            (errand.user, type(errand)), asyncio.Semaphore(_ERRANDS_AT_ONCE)
        )
        try:
            async with turn, asyncio.timeout(seconds):
                return await self._run(errand)
        except (OSError, msgspec.DecodeError) as error:
            cause = getattr(error, "strerror", None) or "no answer in time"
            failure = Unreachable(f"The node could not do this: {cause}.", code="node-busy")
            return messages.Reply(error=frames.error_fields(failure))

    def close(self) -> None:
        if self._requests:
            self._requests.close()

    async def _run(self, errand: messages.Errand) -> messages.Reply:
        loop = asyncio.get_running_loop()
        ours, theirs = socket.socketpair()
        with ours:
            with theirs:
                self._request(messages.ERRAND, theirs)
            ours.setblocking(False)
            await loop.sock_sendall(ours, msgspec.msgpack.encode(errand))
            ours.shutdown(socket.SHUT_WR)
            answer = bytearray()
            while piece := await loop.sock_recv(ours, 1 << 18):
                answer += piece
        return msgspec.msgpack.decode(answer, type=messages.Reply)

    def _request(self, request: bytes, passed: socket.socket) -> None:
        if self._requests and self._process and self._process.poll() is None:
            with contextlib.suppress(ConnectionError):
                socket.send_fds(self._requests, [request], [passed.fileno()])
                return
        socket.send_fds(self._start(), [request], [passed.fileno()])

    def _start(self) -> socket.socket:
        self.close()
        self._requests = None
        ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        ours.settimeout(10)
        arguments = (str(theirs.fileno()), str(self._open_files))
        # Not our own streams: whoever reads those would wait for the last job to end.
        with theirs, open(self._log_path, "ab") as log, open(os.devnull, "r+b") as nothing:
            self._process = subprocess.Popen(
                interpreter.command("headway.agent.supervisors.fork_server", *arguments),
                stdin=nothing,
                stdout=nothing,
                stderr=log,
                cwd="/",
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        self._requests = ours
        return ours
