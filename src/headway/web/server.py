"""Serve the application on a socket, until a signal comes."""

import asyncio
import ipaddress
import socket
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import uvicorn

from headway.protocol.home import Home
from headway.web.access import Gate
from headway.web.app import make_app

# Each request waits for the controller in a thread, and a stream of events keeps one throughout.
# No more connections than threads are let in, so that streams cannot starve the pages.
_CONNECTIONS = 500


def is_local(listener: socket.socket) -> bool:
    return ipaddress.ip_address(listener.getsockname()[0]).is_loopback


def serve(
    home: Home, listener: socket.socket, names: Collection[str], on_ready: Callable[[], None]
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
    server: uvicorn.Server = uvicorn.Server(config)

    async def run() -> None:
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_CONNECTIONS))
        on_ready()
        await server.serve([listener])

    asyncio.run(run())
