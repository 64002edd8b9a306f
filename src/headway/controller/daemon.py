"""The controller's process: its sockets, its clocks, and when the engine takes a turn."""

import asyncio
import gc
import logging
import signal
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Protocol

import msgspec

from headway.cluster import drive
from headway.cluster.nodes import reports
from headway.controller.context import Caller
from headway.controller.engine import Engine
from headway.controller.site import disks
from headway.controller.store.records import Settings
from headway.controller.store.store import Store
from headway.controller.transport import tickets
from headway.controller.transport.network import Network, Sender, hang_up_on
from headway.controller.transport.stream_relay import StreamRelay
from headway.model.errors import Forbidden, HeadwayError
from headway.protocol import daemon_log, frames, link, streams
from headway.protocol.home import Home
from headway.protocol.local import LocalServer, Peer
from headway.protocol.requests import ApplyConfig, Request, Stop
from headway.protocol.transport import addresses

log = logging.getLogger(__name__)

_LONGEST_STRIDE = 2.0  # the most that the steady clock moves at once
_READING_SECONDS = 0.001  # of reads between two turns


class Leadership(Protocol):
    """What a controller that shares its store must know of the election."""

    seconds: float  # the length of a term
    addresses: tuple[str, ...]  # of every controller; our own comes first

    def epoch(self) -> int | None: ...


class Duties(NamedTuple):
    """What the controller was started with."""

    home: Home
    owner: str
    shared: bool
    listen: str | None
    config: str | None  # to be applied at the start


class Controller:
    """Feeds the engine from the sockets, and gives it a turn whenever something is due."""

    def __init__(
        self, store: Store, settings: Settings, duties: Duties, leadership: Leadership | None
    ) -> None:
        self._loop = asyncio.get_running_loop()
        self._duties, self._leadership, self._epoch = duties, leadership, settings.epoch
        self._own_key = settings.public_key
        self._steady = self._disks_due = 0.0
        self._disks = disks.DiskWatch(duties.home.controller)
        self._routes: dict[str, bytes] = {}  # each node's socket for its session
        self._callers: dict[Peer, Caller] = {}
        self._network = Network(settings.secret_key, self._admits, self._on_message)
        self._stream_relay = StreamRelay(self._network.send)
        try:
            if leadership is None:
                self._network.bind(settings.local_endpoint)
            own = (self._network.listen(duties.listen),) if duties.listen else ()
            endpoints = leadership.addresses if leadership else own
            self._engine = Engine(store, self._send, endpoints, time.time(), self._steady)
        except HeadwayError:
            self._network.close()
            raise
        self._own_address = addresses.host_of(endpoints[0]) if endpoints else "127.0.0.1"
        self._ticked_at = time.monotonic()
        self._next_turn: asyncio.Handle | None = None
        self._turn_is_due = False
        self.finished = asyncio.Event()
        self.deposed = self.told_to_stop = False

    async def run(self) -> None:
        on_stop(self.stop)
        self._engine.rules.wake = partial(self._loop.call_soon_threadsafe, self._turn_soon)
        local = LocalServer(self._on_request, self._on_close)
        listener = await local.listen(self._duties.home.controller)
        if self._duties.config is not None:
            self.apply_config(self._duties.config)
        gc.freeze()
        log.info("The controller is up, in epoch %d.", self._epoch)
        self._network.start()
        self._turn_soon()
        await self.finished.wait()
        listener.close()
        hang_up_on(local)
        if self._next_turn:
            self._next_turn.cancel()
        self._turn_is_due = True  # so that no other is called for
        self._network.close()
        self._engine.rules.close()
        gc.unfreeze()

    def stop(self) -> None:
        """A planned stop, as by `headway down`. Asked twice, it does not wait for the nodes."""
        state, self.told_to_stop = self._engine.state, True
        if state.cluster.stopping or self._engine.resting:
            self.finished.set()
            return
        self._ask_ourselves(Stop(), lambda *_: self.finished.set())

    def apply_config(self, text: str) -> None:
        def on_reply(header: bytes, data: bytes) -> None:
            reply = msgspec.json.decode(header)
            if error := reply.get("error"):
                log.error("headway.toml is not applied. %s", frames.error_from(error))
            for note in reply.get("result", {}).get("notes", ()):
                log.warning("%s", note)

        self._ask_ourselves(ApplyConfig(text), on_reply)

    def _ask_ourselves(self, request: Request, reply: tickets.Reply) -> None:
        header = msgspec.json.encode({"version": frames.VERSION, "seq": 0, "request": request})
        self._take(Caller(self._engine.state.settings.owner), header, b"", reply)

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
        if self._leadership and not self._still_leads(self._leadership):
            return
        # While this process stands still it hears nobody, so that time must not count as silence.
        ticked_at = time.monotonic()
        self._steady += min(ticked_at - self._ticked_at, _LONGEST_STRIDE)
        self._ticked_at = ticked_at
        engine.turn(time.time(), self._steady)
        self._stream_relay.expire(self._steady)
        logs = engine.state.cluster.config.logs
        daemon_log.direct(logs.to, logs.size, logs.keep)
        if self._steady >= self._disks_due:
            self._disks_due = self._steady + disks.INTERVAL
            self._disks.look(engine.state)
        if engine.state.closing and not engine.resting:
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

    def _still_leads(self, leadership: Leadership) -> bool:
        """What has come in so far was sent while we led, so a lease that it renews is safe.

        A successor gives every node a full lease from its own start, which is later.
        """
        if leadership.epoch() != self._epoch:
            self.deposed = True
            self.finished.set()
            return False
        cluster = self._engine.state.cluster
        leadership.seconds = float(cluster.config.cluster.leader_timeout)
        if cluster.controllers != leadership.addresses:
            cluster.controllers = leadership.addresses
            for node in cluster.nodes.values():
                cluster.out.orders[node.name].append(reports.settings_for(cluster, node))
        return True

    def _pause(self) -> float:
        pause = drive.SWEEP_SECONDS
        if self._engine.resting:
            return pause
        if (wakeup := drive.next_wakeup(self._engine.state.cluster)) is not None:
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
            self._stream_relay.call(self._engine.state, ticket, data)
        else:
            self._engine.ask(ticket)
            self._turn_soon()

    # Agents

    def _admits(self, key: str) -> bool:
        state = self._engine.state
        if key in state.node_keys or key == self._own_key:
            return True
        return bool(state.credential("invitation", key, time.time()))

    def _send(self, node: str, message: link.ToAgent) -> None:
        routes = self._stream_relay.routes if isinstance(message, link.Extend) else self._routes
        if route := routes.get(node):
            self._network.send(route, message)

    def _on_message(self, sender: Sender, message: link.ToController | link.Unreadable) -> None:
        answer = partial(self._network.send, sender.route)
        name = self._engine.state.node_keys.get(sender.key)
        if sender.key == self._own_key:  # a standby, which reads that key from the store
            if isinstance(message, link.Relay):
                self._on_relay(None, message, answer)
        elif name is None:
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
        elif isinstance(message, link.Unreadable):
            self._engine.hear_garbled(name, message)
            self._turn_soon()
        elif isinstance(message, link.Attach):
            self._stream_relay.attach(name, sender.route)
        elif isinstance(message, link.Answer):
            self._stream_relay.on_answer(name, message)
        elif isinstance(message, link.Relay):
            self._on_relay(name, message, answer)

    def _on_relay(
        self, name: str | None, relay: link.Relay, send: Callable[[link.ToAgent], None]
    ) -> None:
        def reply(header: bytes, data: bytes) -> None:
            send(link.Answer(relay.call, header, data))

        speaks_for = name and self._engine.state.cluster.nodes[name].user
        if speaks_for in (None, relay.user):
            self._take(Caller(relay.user), relay.header, relay.data, reply)
        elif ticket := tickets.decode(Caller(relay.user), relay.header, reply):
            message = f"Node {name} serves only {speaks_for}, and you are {relay.user[:60]}."
            ticket.refuse(Forbidden(message, code="personal-cluster"))


def on_stop(act: Callable[[], None]) -> None:
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, act)
