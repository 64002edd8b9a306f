"""Serve the application on a socket, until a signal comes."""

import asyncio
import ipaddress
import socket
import ssl
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import uvicorn

from headway.model.errors import Invalid
from headway.protocol.home import Home
from headway.web.access import Gate
from headway.web.app import make_app

# Each request waits for the controller in a thread, and a stream of events keeps one throughout.
# No more connections than threads are let in, so that streams cannot starve the pages.
_CONNECTIONS = 500


def is_local(listener: socket.socket) -> bool:
    return ipaddress.ip_address(listener.getsockname()[0]).is_loopback


def tls_context(certificate: str, key: str | None) -> ssl.SSLContext:
    """Without a `key`, that is in the certificate's file."""

    def no_passphrase() -> str:
        raise Invalid("The TLS key has a passphrase.", "Give a copy without one.", "bad-tls")

    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    files = " and ".join(filter(None, (certificate, key)))
    try:
        context.load_cert_chain(certificate, key, no_passphrase)
    except ssl.SSLError as error:
        is_other = error.reason == "KEY_VALUES_MISMATCH"
        fault = (
            "the key is not the certificate's" if is_other else "no certificate and key in PEM form"
        )
        raise Invalid(f"Cannot serve TLS with {files}: {fault}.", code="bad-tls") from None
    except OSError as error:
        raise Invalid(f"Cannot read {files}: {error.strerror}.", code="bad-tls") from None
    return context


def serve(
    home: Home,
    listener: socket.socket,
    names: Collection[str],
    on_ready: Callable[[], None],
    tls: ssl.SSLContext | None = None,
) -> None:
    app = make_app(home, is_closing=lambda: server.should_exit)
    gate: Any = Gate(app, names, any_address=not is_local(listener))
    config = uvicorn.Config(
        gate,
        interface="asgi3",
        lifespan="off",
        ws="none",
        log_level="warning",
        server_header=False,
        limit_concurrency=_CONNECTIONS,
        timeout_graceful_shutdown=5,
    )
    config.load()
    config.ssl = tls
    server: uvicorn.Server = uvicorn.Server(config)

    async def run() -> None:
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_CONNECTIONS))
        on_ready()
        await server.serve([listener])

    asyncio.run(run())
