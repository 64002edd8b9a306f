"""The controller's process: its sockets, its clocks, and when the engine takes a turn."""

import asyncio
import gc
import logging
import os
import resource
import secrets
import signal
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import msgspec
import zmq

from headway.cluster import drive
from headway.controller import tickets
from headway.controller.context import Caller
from headway.controller.engine import Engine
from headway.controller.ledger import Settings
from headway.controller.network import Network, Sender
from headway.controller.store.database import Database
from headway.controller.store.store import Batch, Store
from headway.controller.switchboard import Switchboard
from headway.model.errors import Forbidden, Refused
from headway.protocol import frames, link, pidlock, streams
from headway.protocol.home import Home, host_name
from headway.protocol.local import LocalServer, Peer, user_name
from headway.protocol.requests import ApplyConfig, Request, Stop

log = logging.getLogger(__name__)

_LONGEST_STRIDE = 2.0  # the most that the steady clock moves at once
_READING_SECONDS = 0.001  # of reads between two turns


class Controller:
    def __init__(self, store: Store, settings: Settings, listen: str | None) -> None:
        self._loop = asyncio.get_running_loop()
        self._steady, self._ticked_at = 0.0, time.monotonic()
        self._network = Network(settings.secret_key, self._admits, self._on_message)
        self._network.bind(settings.local_endpoint)
        endpoints = (self._network.listen(listen),) if listen else ()
        self._own_address = endpoints[0][6:].rpartition(":")[0] if endpoints else "127.0.0.1"
        self._routes: dict[str, bytes] = {}  # each node's socket for its session
        self._callers: dict[Peer, Caller] = {}
        self._switchboard = Switchboard(self._network.send)
        self._engine = Engine(store, self._send, endpoints, time.time(), self._steady)
        self._ticked_at = time.monotonic()
        self._next_turn: asyncio.Handle | None = None
        self._turn_is_due = False
        self.finished = asyncio.Event()

    async def run(self, directory: str) -> None:
        local = LocalServer(self._on_request, self._on_close)
        listener = await local.listen(directory)
        self._network.start()
        self._turn()
        await self.finished.wait()
        listener.close()
        if self._next_turn:
            self._next_turn.cancel()
        self._turn_is_due = True  # so that no other is called for
        self._network.close()

    def stop(self) -> None:
        """A planned stop, as by `headway down`. Asked twice, it does not wait for the nodes."""
        ledger = self._engine.ledger
        if ledger.cluster.stopping or self._engine.resting:
            self.finished.set()
            return
        self._ask_ourselves(Stop(), lambda *_: self.finished.set())

    def apply_config(self, text: str) -> None:
        def on_reply(header: bytes, data: bytes) -> None:
            if error := msgspec.json.decode(header).get("error"):
                log.error("headway.toml is not applied. %s", frames.error_from(error))

        self._ask_ourselves(ApplyConfig(text), on_reply)

    def _ask_ourselves(self, request: Request, reply: tickets.Reply) -> None:
        header = msgspec.json.encode({"version": frames.VERSION, "seq": 0, "request": request})
        self._take(Caller(self._engine.ledger.settings.owner), header, b"", reply)

    # Turns

    def _turn_soon(self) -> None:
        """Whatever else has arrived by then shares the commit."""
        if not self._turn_is_due:
            self._turn_is_due = True
            if self._next_turn:
                self._next_turn.cancel()
            self._next_turn = self._loop.call_soon(self._turn)

    def _turn(self) -> None:
        self._turn_is_due = False
        engine = self._engine
        # While this process stands still it hears nobody, so that time must not count as silence.
        ticked_at = time.monotonic()
        self._steady += min(ticked_at - self._ticked_at, _LONGEST_STRIDE)
        self._ticked_at = ticked_at
        engine.turn(time.time(), self._steady)
        self._switchboard.expire(self._steady)
        if engine.ledger.closing and not engine.resting:
            self.finished.set()
            return
        until = time.monotonic() + _READING_SECONDS
        while engine.has_reads and not engine.resting:
            engine.read_some()
            if time.monotonic() > until:
                self._turn_soon()
                break
        if not self._turn_is_due:
            self._next_turn = self._loop.call_later(self._pause(), self._turn)

    def _pause(self) -> float:
        pause = drive.SWEEP_SECONDS
        if self._engine.resting:
            return pause
        if (wakeup := drive.next_wakeup(self._engine.ledger.cluster)) is not None:
            pause = min(pause, wakeup - time.time())
        if (deadline := self._engine.next_deadline()) is not None:
            pause = min(pause, deadline - self._steady)
        return max(0.0, pause)

    # Clients

    def _on_request(self, peer: Peer, header: bytes, data: bytes) -> None:
        if peer not in self._callers:
            self._callers[peer] = Caller(peer.user)
        self._take(self._callers[peer], header, data, peer.reply)

    def _on_close(self, peer: Peer) -> None:
        if caller := self._callers.pop(peer, None):
            self._engine.hang_up(caller)

    def _take(self, caller: Caller, header: bytes, data: bytes, reply: tickets.Reply) -> None:
        if (ticket := tickets.decode(caller, header, reply)) is None:
            return
        if isinstance(ticket.request, streams.NodeRequest):
            self._switchboard.call(self._engine.ledger, ticket, data)
        else:
            self._engine.ask(ticket)
            self._turn_soon()

    # Agents

    def _admits(self, key: str) -> bool:
        ledger = self._engine.ledger
        return key in ledger.node_keys or bool(ledger.credential("invitation", key, time.time()))

    def _send(self, node: str, message: link.ToAgent) -> None:
        if route := self._routes.get(node):
            self._network.send(route, message)

    def _on_message(self, sender: Sender, message: link.ToController) -> None:
        answer = partial(self._network.send, sender.route)
        name = self._engine.ledger.node_keys.get(sender.key)
        if name is None:
            if isinstance(message, link.Enrol):
                self._engine.enrol((sender.key, message, answer))
                self._turn_soon()
            elif not self._engine.resting:
                answer(link.Dismiss("This node is not part of the cluster. Join it again."))
        elif isinstance(message, link.Up):
            self._routes[name] = sender.route
            address = sender.address or self._own_address if message.seq == 0 else ""
            self._engine.hear(name, address, message)
            self._turn_soon()
        elif isinstance(message, link.Attach):
            self._switchboard.attach(name, sender.route)
        elif isinstance(message, link.Answer):
            self._switchboard.on_answer(name, message)
        elif isinstance(message, link.Relay):
            self._on_relay(name, message, answer)

    def _on_relay(self, name: str, relay: link.Relay, send: Callable[[link.ToAgent], None]) -> None:
        def reply(header: bytes, data: bytes) -> None:
            send(link.Answer(relay.call, header, data))

        speaks_for = self._engine.ledger.cluster.nodes[name].user
        if speaks_for in (None, relay.user):
            self._take(Caller(relay.user), relay.header, relay.data, reply)
        elif ticket := tickets.decode(Caller(relay.user), relay.header, reply):
            message = f"Node {name} serves only {speaks_for}, and you are {relay.user[:60]}."
            ticket.refuse(Forbidden(message, code="personal-cluster"))


def open_store(home: Home, owner: str, shared: bool) -> tuple[Store, Settings]:
    """Make the cluster if it is new, and begin another epoch."""
    os.makedirs(os.path.dirname(home.store), mode=0o700, exist_ok=True)
    store = Store(Database(home.store))
    settings = store.records("cluster", Settings).get("settings")
    if settings is None:
        public, secret = zmq.curve_keypair()
        settings = Settings(
            owner=owner,
            shared=shared,
            public_key=public.decode(),
            secret_key=secret.decode(),
            local_endpoint=f"ipc://@headway-{secrets.token_hex(12)}",
        )
    if settings.owner != owner or settings.shared != shared:
        kind = (
            "a shared cluster" if settings.shared else f"the personal cluster of {settings.owner}"
        )
        hint = "Start it as what it is, or set HEADWAY_HOME to another directory."
        raise Refused(f"{home.path} holds {kind}.", hint, "wrong-kind")
    settings.epoch += 1
    store.commit(Batch(records={("cluster", "settings"): settings}), time.time())
    return store, settings


def claim_host(home: Home) -> None:
    """SQLite's locks do not hold between hosts, so a store stays with the one that made it."""
    marker = f"{os.path.dirname(home.store)}/host"
    os.makedirs(os.path.dirname(marker), mode=0o700, exist_ok=True)
    with open(marker, "a+") as file:
        file.seek(0)
        if not (host := file.read().strip()):
            file.write(host_name() + "\n")
        elif host != host_name():
            raise Refused(
                f"The controller of {home.path} belongs on {host}, and this is {host_name()}.",
                f"Join this machine with `headway invite` there; or, if that host is gone for good "
                f"or has been renamed, delete {marker}.",
                "wrong-host",
            )


def serve(home: Home, listen: str | None, shared: bool, config: str | None) -> None:
    """Run the controller until it is told to stop."""
    os.makedirs(home.controller, exist_ok=True)
    if not pidlock.acquire(home.controller):
        raise Refused(f"A controller is already running in {home.path}.", code="already-running")
    claim_host(home)
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    owner = "root" if shared else user_name(os.geteuid())
    store, settings = open_store(home, owner, shared)

    async def run() -> None:
        controller = Controller(store, settings, listen)
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, controller.stop)
        if config is not None:
            controller.apply_config(config)
        gc.freeze()
        log.info("The controller is up, in epoch %d.", settings.epoch)
        await controller.run(home.controller)

    Path(home.stop_mark).unlink(missing_ok=True)
    try:
        asyncio.run(run())
    finally:
        store.database.close()
    Path(home.stop_mark).touch()
    log.info("The controller has stopped.")
