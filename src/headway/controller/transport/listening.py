"""From `--listen HOST:PORT` to the addresses to bind, and the endpoint for other machines."""

import errno
import socket
from collections.abc import Iterator
from contextlib import contextmanager

import zmq

from headway.model.errors import Invalid, Refused
from headway.protocol.transport.addresses import is_loopback, means_this_machine_alone

_EVERY_ADDRESS = ("::", "0.0.0.0")


class Port:
    """Holds a port without listening on it, so that callers are refused at once."""

    def __init__(self, address: str) -> None:
        host, _, port = address.rpartition(":")
        if not host or not port.isascii() or not port.isdigit() or int(port) > 65535:
            hint = "Write it like 10.0.0.5:7117, or [::]:7117 for every address."
            raise Invalid(f"{address!r} is not an address to listen on.", hint, "bad-address")
        self.number = int(port)
        self.hosts: list[str] = []  # in numbers
        self._holders: list[socket.socket] = []
        with explained(address):
            self._hold(host.strip("[]"))
        self.address = f"{host}:{self.number}"
        name = _own_name() if host.strip("[]") in _EVERY_ADDRESS else host
        self.endpoint = f"tcp://{name}:{self.number}"

    def close(self) -> None:
        for holder in self._holders:
            holder.close()

    def _hold(self, host: str) -> None:
        found = socket.getaddrinfo(host, self.number, type=socket.SOCK_STREAM)
        numbers = list(dict.fromkeys(str(each[4][0]) for each in sorted(found)))
        if not means_this_machine_alone(host) and any(map(is_loopback, numbers)):
            numbers = list(_EVERY_ADDRESS)
        failure = OSError()
        for number in numbers:
            try:
                self._bind(number)
            except OSError as error:
                if error.errno not in (errno.EAFNOSUPPORT, errno.EADDRNOTAVAIL):
                    raise
                failure = error
            if self.hosts == ["::"]:  # which takes IPv4 too
                break
        if not self.hosts:
            raise failure

    def _bind(self, number: str) -> None:
        holder = socket.socket(socket.AF_INET6 if ":" in number else socket.AF_INET)
        self._holders.append(holder)
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind((number, self.number))
        self.number = holder.getsockname()[1]
        self.hosts.append(number)


def _own_name() -> str:
    full = socket.getfqdn()
    return socket.gethostname() if full.startswith("localhost") else full


@contextmanager
def explained(address: str) -> Iterator[None]:
    try:
        yield
    except (OSError, UnicodeError, zmq.ZMQError) as error:
        hint = "Give an address of this machine, and a port that is free."
        cause = getattr(error, "strerror", error)
        raise Refused(f"Cannot listen on {address}: {cause}.", hint, "cannot-listen") from None
