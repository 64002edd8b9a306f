"""`web`."""

import contextlib
import errno
import signal
import socket
import sys

import click

from headway.cli import output
from headway.cli.extras import need_extra
from headway.model.errors import HeadwayError, Refused
from headway.protocol.home import host_name
from headway.protocol.transport.addresses import means_this_machine_alone

_USUAL_PORT = 8642
_SIGN_IN_SECONDS = 30 * 86400
_FILE = click.Path(exists=True, dir_okay=False)


@click.command()
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    metavar="N",
    help=f"Default: {_USUAL_PORT}, or any free one if that is taken.",
)
@click.option("--listen", metavar="HOST[:PORT]", help="Default: 127.0.0.1, for this machine alone.")
@click.option(
    "--allow-host", "names", metavar="NAME", multiple=True, help="Also answer to this host name."
)
@click.option("--no-token", is_flag=True, help="Print no sign-in token, as for a service.")
@click.option("--tls-cert", type=_FILE, metavar="FILE", help="Serve HTTPS, with this certificate.")
@click.option("--tls-key", type=_FILE, metavar="FILE", help="Its key, if that is a file apart.")
@click.option("--behind-tls-proxy", is_flag=True, help="A proxy encrypts, so plain HTTP will do.")
def web(
    port: int | None,
    listen: str | None,
    names: tuple[str, ...],
    no_token: bool,
    tls_cert: str | None,
    tls_key: str | None,
    behind_tls_proxy: bool,
) -> None:
    """Serve the dashboard, the REST API and metrics.

    It prints an address that signs you in, with a token that is revoked when it stops.
    """
    need_extra("web", "jinja2", "litestar", "prometheus_client", "uvicorn")
    host, port = _address(listen or "127.0.0.1", port)
    if tls_key and not tls_cert:
        raise click.UsageError("--tls-key needs --tls-cert.")
    connection = output.connection()
    if not no_token:
        connection.ask("status")  # so as to fail before the slow imports
    from headway.web import server

    tls = server.tls_context(tls_cert, tls_key) if tls_cert else None
    listener = _listen(host, port)
    if not (tls or behind_tls_proxy or server.is_local(listener)):
        message = f"On {host}, tokens would cross the network unencrypted."
        hint = "Give --tls-cert and --tls-key, or --behind-tls-proxy if a proxy encrypts."
        raise Refused(message, hint, "needs-tls")
    shown = host_name() if listener.getsockname()[0] in ("0.0.0.0", "::") else host
    shown = f"[{shown}]" if ":" in shown else shown
    direct = f"http{'s' * bool(tls)}://{shown}:{listener.getsockname()[1]}/"
    # The token in the address must not be sent past the proxy.
    address = f"https://{names[0] if names else shown}/" if behind_tls_proxy else direct
    if not server.is_local(listener):
        names += (host_name(), socket.getfqdn())
    # Uvicorn raises the signal again once it has shut down.
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, lambda *_: sys.exit(0))
    token = None if no_token else connection.ask("new-token", seconds=_SIGN_IN_SECONDS)
    address += f"#token={token['token']}" if token else ""

    def announce() -> None:
        print(address, flush=True)
        if behind_tls_proxy:
            output.tell(f"The proxy should pass requests on to {direct}")
        if server.is_local(listener) and not means_this_machine_alone(host):
            here = f"{host} is {listener.getsockname()[0]} here, which no other machine can reach."
            output.tell(f"{here} To serve them, give --listen an address.")
        output.tell("Open that address in a browser. Ctrl-C stops the server.")

    try:
        server.serve(connection.home, listener, (host, *names), announce, tls)
    finally:
        if token:
            connection.patience = 1
            with contextlib.suppress(HeadwayError), contextlib.closing(connection):
                connection.ask("revoke-token", id=token["id"])


def _address(listen: str, port: int | None) -> tuple[str, int | None]:
    host, colon, number = listen.rpartition(":")
    if not colon or listen.endswith("]"):
        return listen.strip("[]"), port
    is_port = number.isdecimal() and len(number) <= 5 and int(number) <= 65535
    if not host or not is_port or (":" in host and not host.endswith("]")):
        raise click.UsageError("Write --listen like 10.0.0.5, 0.0.0.0:8642 or [::1]:8642.")
    if port not in (None, int(number)):
        raise click.UsageError("--listen and --port name different ports.")
    return host.strip("[]"), int(number)


def _listen(host: str, port: int | None) -> socket.socket:
    wanted = _USUAL_PORT if port is None else port
    try:
        family = min(each[0] for each in socket.getaddrinfo(host, wanted))  # IPv4, if it has that
        listener = socket.create_server((host, wanted), family=family)
    except UnicodeError:
        raise click.UsageError(f"{host[:60]!r} is no name of a host.") from None
    except OSError as error:
        if port is None and error.errno == errno.EADDRINUSE:
            return _listen(host, 0)
        message = f"Cannot listen on {host}:{wanted}: {str(error.strerror).partition(' (')[0]}."
        raise Refused(message, "Choose another with --listen or --port.", "cannot-listen") from None
    # Accepted sockets inherit this. Without it, an answer's body waits 40 ms behind its header.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
