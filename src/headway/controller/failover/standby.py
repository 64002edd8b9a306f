"""A controller that does not lead. It passes its clients' requests on to the one that does."""

import asyncio
import itertools

import msgspec
import zmq
import zmq.asyncio
from zmq.utils.monitor import parse_monitor_message

from headway.controller.context import Caller
from headway.controller.failover.leadership import Leadership
from headway.controller.store.records import Settings
from headway.controller.transport import tickets
from headway.controller.transport.network import hang_up_on
from headway.model.errors import Unreachable
from headway.protocol import link
from headway.protocol.autoscale import Provide
from headway.protocol.local import LocalServer, Peer
from headway.protocol.requests import Stop
from headway.protocol.transport import addresses, decoding, pieces

_LOOK_SECONDS = 0.05


class Standby:
    """Serves this host's socket while another controller leads."""

    def __init__(self, leadership: Leadership) -> None:
        self._leadership = leadership
        self._context = zmq.asyncio.Context()
        self._line: zmq.asyncio.Socket | None = None  # set once the leader has let us in
        self._numbers = itertools.count(1)
        self._tries = itertools.count()
        self._waiting: dict[int, tickets.Ticket] = {}

    async def run(self, directory: str, stopped: asyncio.Event) -> None:
        """Until we lead, or are stopped."""
        leadership, local = self._leadership, LocalServer(self._on_request)
        listener = await local.listen(directory)
        leader = ""
        call: asyncio.Task[None] | None = None
        while leadership.epoch() is None and not stopped.is_set():
            if call and (call.done() or leader != leadership.leader):
                call.cancel()
                await asyncio.wait([call])
                call = None
            if not call and (leader := leadership.leader) and leadership.settings:
                call = asyncio.create_task(self._stay_on_line(leader, leadership.settings))
            await asyncio.sleep(_LOOK_SECONDS)
        if call:
            call.cancel()
            await asyncio.wait([call])
        listener.close()
        hang_up_on(local)
        self._context.destroy(linger=0)

    async def _stay_on_line(self, leader: str, settings: Settings) -> None:
        """The cluster's own key tells the leader that we may vouch for any user."""
        line = self._context.socket(zmq.DEALER)
        ways = addresses.ways_to((leader,))
        line.ipv6, line.sndhwm = ways[next(self._tries) % len(ways)][1], 0
        line.heartbeat_ivl, line.heartbeat_timeout = 1000, 4000
        line.curve_serverkey = line.curve_publickey = settings.public_key.encode()
        line.curve_secretkey = settings.secret_key.encode()
        events = zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_DISCONNECTED | zmq.EVENT_CONNECT_RETRIED
        monitor = line.get_monitor_socket(events, f"inproc://leader-{next(self._numbers)}")
        answers = asyncio.create_task(self._pass_answers(line))
        try:
            line.connect(leader)
            first = parse_monitor_message(await monitor.recv_multipart())
            if first["event"] == zmq.EVENT_HANDSHAKE_SUCCEEDED:
                self._line = line
                await monitor.recv_multipart()
        finally:
            self._line = None
            answers.cancel()
            line.disable_monitor()
            monitor.close(0)
            line.close(0)
            while self._waiting:
                self._waiting.popitem()[1].refuse(self._no_leader())

    async def _pass_answers(self, line: zmq.asyncio.Socket) -> None:
        assembly = pieces.Assembly()
        while True:
            answer = decoding.to_agent(await line.recv())
            if isinstance(answer, link.Piece) and (packet := assembly.add(answer)):
                answer = decoding.to_agent(packet)
            if isinstance(answer, link.Answer) and (ticket := self._waiting.pop(answer.call, None)):
                ticket.reply(answer.header, answer.data)

    def _on_request(self, peer: Peer, header: bytes, data: bytes) -> None:
        if (ticket := tickets.decode(Caller(peer.user), header, peer.reply)) is None:
            return
        if isinstance(ticket.request, Stop | Provide):  # meant for this host's controller
            ticket.refuse(Unreachable("This controller stands by.", code="standby"))
        elif self._line is None:
            ticket.refuse(self._no_leader())
        else:
            number = next(self._numbers)
            self._waiting[number] = ticket
            relay = link.Relay(number, peer.user, header, data)
            for packet in pieces.split(msgspec.msgpack.encode(relay)):
                self._line.send(packet)

    def _no_leader(self) -> Unreachable:
        leader = self._leadership.leader
        absent = f"The leader at {leader} does not answer." if leader else "No controller leads."
        return Unreachable(self._leadership.trouble or absent, "", "controller-unreachable")
