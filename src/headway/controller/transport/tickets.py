"""A client's request on its way through the controller: decoded, identified, answered."""

from collections.abc import Callable, Generator
from typing import Annotated, Any

import msgspec

from headway.controller.context import Caller, Context
from headway.controller.later import Later
from headway.controller.state import PersistentState, digest_of
from headway.model.errors import Forbidden, HeadwayError, Invalid
from headway.protocol import frames
from headway.protocol.local import error_reply
from headway.protocol.requests import AnyRequest

Reply = Callable[[bytes, bytes], None]  # header, data


class _Header(msgspec.Struct, gc=False):
    version: int
    seq: Annotated[int, msgspec.Meta(ge=0, le=2**62)]
    request: msgspec.Raw
    id: Annotated[str, msgspec.Meta(pattern="^[0-9a-zA-Z-]{0,64}$")] = ""
    token: str | None = None


_HEADER = msgspec.json.Decoder(_Header)
_REQUEST: "msgspec.json.Decoder[Any]" = msgspec.json.Decoder(AnyRequest)


class Ticket:
    """A decoded request, who sent it, and the way back to them."""

    def __init__(self, caller: Caller, header: _Header, request: Any, reply: Reply) -> None:
        self.caller = caller
        self.seq = header.seq
        self.id = header.id
        self.token = header.token
        self.request = request
        self.reply = reply
        self.later: Later | None = None
        self.memo: dict[str, Any] = {}
        self.deadline: float | None = None  # on the steady clock
        self.work: Generator[None, None, object] | None = None

    def context(self, state: PersistentState) -> Context:
        """Who is asking. Raises unless this cluster serves them."""
        user, cluster, settings = self.caller.user, state.cluster, state.settings
        if self.token is not None:
            found = state.credential("token", digest_of(self.token.encode()), cluster.now)
            if found is None or found.user is None:
                hint = "Get another with `headway token`."
                raise Forbidden("The token is wrong, revoked or expired.", hint, "bad-token")
            user = found.user
        if not settings.shared and user != settings.owner:
            raise Forbidden(
                f"This is the personal cluster of {settings.owner}, and you are {user}.",
                "Unset HEADWAY_HOME to get one of your own.",
                "personal-cluster",
            )
        patient = self.deadline is None or cluster.steady < self.deadline
        context = Context(state, self.caller, user, patient)
        context.memo = self.memo
        return context

    def without_token(self) -> bytes:
        """The header, to be passed on to a node."""
        header = {"version": frames.VERSION, "seq": self.seq, "request": self.request}
        return msgspec.json.encode(header)

    def answer(self, result: bytes) -> None:
        self.reply(b'{"seq":%d,"result":%b}' % (self.seq, result), b"")

    def refuse(self, error: HeadwayError) -> None:
        self.reply(error_reply(self.seq, error), b"")


def decode(caller: Caller, raw_header: bytes, reply: Reply) -> Ticket | None:
    """None if the request is malformed, in which case it has been answered."""
    seq = 0
    try:
        header = _HEADER.decode(raw_header)
        seq = header.seq
        if frames.OLDEST <= header.version <= frames.VERSION:
            return Ticket(caller, header, _REQUEST.decode(header.request), reply)
        older = "controller" if header.version > frames.VERSION else "client"
        error = Invalid(
            f"The client speaks protocol {header.version} and the controller {frames.VERSION}.",
            f"Upgrade Headway where the {older} runs.",
            "protocol-version" if older == "controller" else "client-too-old",
        )
    except (msgspec.DecodeError, UnicodeError, RecursionError) as problem:
        error = Invalid(f"The request is malformed: {str(problem)[:300]}.", code="bad-request")
    reply(error_reply(seq, error), b"")
    return None
