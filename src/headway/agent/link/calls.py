"""The second socket: clients' requests on their way up, and stream calls on their way down."""

import asyncio
import contextlib
import itertools
import os
from collections.abc import Callable, Coroutine

import msgspec

from headway.agent import messages
from headway.agent.identity import Identity
from headway.agent.messages import Reply
from headway.agent.supervisors.fork_client import ForkClient
from headway.agent.supervisors.pool import SupervisorPool
from headway.model.errors import Forbidden, HeadwayError, Invalid, Unreachable
from headway.protocol import frames, link, local, streams

_UNKNOWN_SECONDS = 0.5  # a request may be ahead of its launch, which comes on the other socket
_READ_FILE_SECONDS = 25.0

Send = Callable[[link.ToController], None]


class _Numbered(msgspec.Struct):
    seq: int = 0


class _Header(_Numbered, kw_only=True):
    request: streams.StreamRequest


def _seq(header: bytes) -> int:
    try:
        return msgspec.json.decode(header, type=_Numbered).seq
    except (msgspec.DecodeError, RecursionError, UnicodeError):
        return 0


class Relays:
    """Each request on the node's socket goes to the controller, which alone decides on it."""

    def __init__(self, node: Identity, send: Send, online: Callable[[], bool]) -> None:
        self._node, self._send, self._online = node, send, online
        self._own_user = local.user_name(os.geteuid())
        self._numbers = itertools.count(1)
        self._waiting: dict[int, tuple[local.Peer, bytes]] = {}

    def request(self, peer: local.Peer, header: bytes, data: bytes) -> None:
        user = peer.user
        if self._node.user is not None:
            if user != self._own_user:
                message = f"This node serves only {self._node.user}."
                hint = "Set HEADWAY_HOME to a cluster of your own."
                peer.reply(local.error_reply(_seq(header), Forbidden(message, hint, "not-yours")))
                return
            user = self._node.user  # who may have another name on this machine
        if self._online():
            number = next(self._numbers)
            self._waiting[number] = (peer, header)
            self._send(link.Relay(number, user, header, data))
        else:
            self._unreachable(peer, header)

    def answer(self, answer: link.Answer) -> None:
        if waiting := self._waiting.pop(answer.call, None):
            waiting[0].reply(answer.header, answer.data)

    def fail_all(self) -> None:
        waiting, self._waiting = self._waiting, {}
        for peer, header in waiting.values():
            self._unreachable(peer, header)

    def _unreachable(self, peer: local.Peer, header: bytes) -> None:
        message = f"Node {self._node.name} cannot reach its controller."
        error = Unreachable(message, "It keeps trying.", "controller-unreachable")
        peer.reply(local.error_reply(_seq(header), error))


class StreamCalls:
    """Answers the controller's calls for a job's streams and logs."""

    def __init__(
        self,
        node: Identity,
        send: Send,
        pool: SupervisorPool,
        forks: ForkClient,
        background: Callable[[Coroutine[None, None, None]], None],
    ) -> None:
        self._node, self._send, self._pool, self._forks = node, send, pool, forks
        self._background = background
        self._numbers = itertools.count(1)
        self._asked: dict[int, asyncio.Future[Reply]] = {}
        self._awaited: dict[link.Part, asyncio.Event] = {}
        self._connection = 0

    def call(self, call: link.Call) -> None:
        self._background(self._serve(call, self._connection))

    def launched(self, part: link.Part) -> None:
        if event := self._awaited.pop(part, None):
            event.set()

    def replied(self, reply: Reply) -> None:
        if (future := self._asked.get(reply.call)) and not future.done():
            future.set_result(reply)

    def disconnected(self) -> None:
        """The next controller numbers its calls afresh, and must not get these answers."""
        self._connection += 1

    async def _serve(self, call: link.Call, connection: int) -> None:
        try:
            reply = await self._reply(call)
        except HeadwayError as error:
            reply = Reply(error=frames.error_fields(error))
        body = {"error": reply.error} if reply.error else {"result": reply.result}
        header = msgspec.json.encode({"seq": _seq(call.header), **body})
        if connection == self._connection:
            self._send(link.Answer(call.call, header, reply.data))

    async def _reply(self, call: link.Call) -> Reply:
        try:
            request = msgspec.json.decode(call.header, type=_Header).request
        except msgspec.DecodeError as error:
            raise Invalid(
                f"The node cannot read this request: {error}.", code="malformed"
            ) from None
        if self._node.user not in (None, call.user):
            raise Forbidden(f"This node serves only {self._node.user}.", code="not-yours")
        user = call.user if self._node.user is None else None
        if isinstance(request, streams.ListProcesses):
            if pid := self._pool.pid_of((request.job, request.attempt, request.step)):
                return await self._forks.errand(messages.Survey(user, pid), streams.POLL_SECONDS)
            return Reply(data=b"[]")
        if isinstance(request, streams.ReadFile):
            errand = messages.ReadPiece(user, request.path, request.offset)
            return await self._forks.errand(errand, _READ_FILE_SECONDS)
        if len(call.data) > streams.CHUNK_BYTES:
            message = f"At most {streams.CHUNK_BYTES:,} bytes of input go in one request."
            raise Invalid(message, code="message-too-large")
        if isinstance(request, streams.WriteFile):
            piece = messages.WritePiece(user, request, call.data)
            return await self._forks.errand(piece, _READ_FILE_SECONDS)
        return await self._ask(messages.Ask(next(self._numbers), request, call.data))

    async def _ask(self, ask: messages.Ask) -> Reply:
        request = ask.request
        part = (request.job, request.attempt, request.step)
        if part not in self._pool.streams:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_UNKNOWN_SECONDS):
                    await self._awaited.setdefault(part, asyncio.Event()).wait()
            self._awaited.pop(part, None)
        if handle := self._pool.streams.get(part):
            if handle.outdated and isinstance(request, streams.Watch | streams.Type):
                message = "This job was started by an earlier release, which cannot show it twice."
                raise Invalid(message, code="outdated")
            future = self._asked[ask.call] = asyncio.Future[Reply]()
            self._pool.send(handle, ask)
            self._pool.flush()
            try:
                return await asyncio.wait_for(future, streams.POLL_SECONDS + 1)
            except TimeoutError:
                pass
            finally:
                del self._asked[ask.call]
        elif not self._pool.awaits_greetings():
            return Reply(result=messages.unknown_part(request))
        # A reader takes "unknown" as the end, so it is said only when it is certain.
        message = f"A supervisor on {self._node.name} does not answer."
        raise Unreachable(message, "Try again.", "node-busy")
