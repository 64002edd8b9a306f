"""Who a node is: its keys, its controllers and the size that it was given."""

import os

import msgspec
import zmq

from headway.model.errors import Invalid, NotFound
from headway.protocol.files import write_atomically


class Identity(msgspec.Struct, frozen=True):
    name: str
    secret: str  # this and the next two are keys, in Z85
    public: str
    controller_key: str
    controllers: tuple[str, ...]  # ZeroMQ endpoints
    user: str | None  # the one user whose jobs it runs; None for all, which needs root
    local: bool = False
    cpus: int | None = None  # this and the next two are detected if None
    memory: int | None = None
    gpus: int | None = None
    first_gpu: int = 0  # the host's cards before this one belong to other nodes
    pin: bool = True
    borrowed: bool = False  # it runs inside a provider's allocation
    ends_at: float | None = None  # Unix seconds at which a borrowed machine is taken away


def new_keys() -> tuple[str, str]:
    """A public key and its secret one."""
    public, secret = zmq.curve_keypair()
    return public.decode(), secret.decode()


def load(directory: str) -> Identity:
    path = f"{directory}/identity.json"
    hint = "Set the node up with `headway up` or `headway join`."
    try:
        with open(path, "rb") as file:
            return msgspec.json.decode(file.read(), type=Identity)
    except FileNotFoundError:
        raise NotFound(f"There is no node in {directory}.", hint, "no-node") from None
    except OSError as error:
        raise Invalid(f"Cannot read {path}: {error.strerror}.", code="bad-identity") from None
    except msgspec.DecodeError as error:
        hint = "Remove it and join again."
        raise Invalid(f"{path} is damaged: {error}.", hint, "bad-identity") from None


def save(directory: str, identity: Identity) -> None:
    os.makedirs(directory, mode=0o755, exist_ok=True)
    if identity.user is None:
        os.chmod(directory, 0o755)  # every user needs the socket, whatever root's umask is
    write_atomically(f"{directory}/identity.json", msgspec.json.encode(identity), 0o600)
