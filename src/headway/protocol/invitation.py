"""The token that `headway invite` prints and `headway join` reads."""

import base64

import msgspec

from headway.model.errors import Invalid

_PREFIX = "hw1-"


class Invitation(msgspec.Struct, frozen=True, array_like=True):
    controllers: tuple[str, ...]  # ZeroMQ endpoints
    controller_key: str  # public, in Z85
    secret: str  # the secret key with which the new node may enrol
    expires_at: int
    shared: bool = False  # the node is to run jobs for every user

    def token(self) -> str:
        packed = base64.urlsafe_b64encode(msgspec.msgpack.encode(self))
        return _PREFIX + packed.decode().rstrip("=")


def token_in(line: str) -> str:
    """Of the line that `headway invite` prints, or of the token alone."""
    return next((word for word in line.split() if word.startswith(_PREFIX)), line)


def read(token: str) -> Invitation:
    try:
        packed = base64.urlsafe_b64decode(token.strip().removeprefix(_PREFIX) + "==")
        return msgspec.msgpack.decode(packed, type=Invitation)
    except (ValueError, msgspec.DecodeError):
        hint = "Copy the whole line that `headway invite` prints."
        raise Invalid("This is not a complete token.", hint, "bad-token") from None
