"""The agent's supervisors: handing them work, finding them again, and burying them."""

import asyncio
import logging
import os
import shutil
import time
from collections.abc import Callable, Coroutine
from functools import partial

import msgspec

from headway.agent import channel, chores, messages, spool
from headway.agent.channel import Channel
from headway.agent.forks import Forks
from headway.agent.ledger import job_part
from headway.agent.messages import Lease, Result, Setup, Work
from headway.agent.pinning import CpuPool
from headway.protocol import link
from headway.protocol.link import Part

log = logging.getLogger(__name__)

_IDLE_SECONDS = 5.0  # then a supervisor retires, unless it is the last
_ACKNOWLEDGE_SECONDS = 0.2  # an acknowledgement waits this long for a launch to ride with

_decoder = msgspec.msgpack.Decoder(list[messages.FromSupervisor])

News = Result | messages.Reply | link.Fence


class Hand:
    """What the agent knows of one supervisor."""

    def __init__(self, directory: str, adopted: bool) -> None:
        self.directory = directory
        self.adopted = adopted  # from an earlier agent, perhaps of another release
        self.reusable = not adopted
        self.channel: Channel | None = None
        self.pid = 0  # once it has greeted us
        self.buried = False
        self.works: dict[Part, Work] = {}  # running or waiting, in order
        self.doubtful: set[Part] = set()  # those from before this connection
        self.unacknowledged: set[Part] = set()
        self.acknowledged: list[Part] = []  # and it has yet to be told
        self.streams: set[Part] = set()
        self.slot = 0
        self.cpus: tuple[int, ...] = ()  # held in the pool
        self.digests: tuple[str, ...] = ()  # of the blobs that it has
        self.idle_since = 0.0


class Crew:
    def __init__(
        self,
        setup: Setup,
        store: spool.Spool,
        forks: Forks,
        cpus: CpuPool,
        on_news: Callable[[News], None],
        background: Callable[[Coroutine[None, None, None]], None],
    ) -> None:
        self.setup = setup
        self.usage: dict[Part, messages.Usage] = {}
        self.streams: dict[Part, Hand] = {}
        self._spool, self._forks, self._cpus = store, forks, cpus
        self._on_news, self._background = on_news, background
        self._loop = asyncio.get_running_loop()
        self._lease: Lease | None = None
        self._configured = asyncio.Event()
        self._hands: set[Hand] = set()
        self._idle: list[Hand] = []
        self._by_part: dict[Part, Hand] = {}
        self._by_slot: dict[int, Hand] = {}
        self._unflushed: dict[Hand, None] = {}
        self._review: asyncio.TimerHandle | None = None
        self._hiring_works = True
        self.tmp = chores.temporary_directory(setup.shared)

    def pids(self) -> set[int]:
        return {hand.pid for hand in self._hands if hand.pid}

    def awaits_greetings(self) -> bool:
        """Whether a supervisor from before our time has yet to say which streams it holds."""
        return any(hand.adopted and hand.channel and not hand.pid for hand in self._hands)

    def recover(self) -> tuple[list[Part], list[Result]]:
        """Take over what the spool holds: the parts that are running, and the results."""
        running: list[Part] = []
        results: list[Result] = []
        for directory in self._spool.supervisors():
            contents, hand = spool.read(directory), Hand(directory, adopted=True)
            self._hands.add(hand)
            hand.unacknowledged.update(contents.results)
            self._by_part |= dict.fromkeys(contents.results, hand)
            results += contents.results.values()
            if work := contents.running:
                running.append(work.launch.part)
                hand.cpus = () if work.launch.part[2] else self._cpus.hold(work.cpus)
                self._assign(hand, work)
            self._connect(hand)
        return running, sorted(results, key=lambda result: result.ended.ended_at or 0.0)

    def warm_up(self) -> None:
        """Have a supervisor ready, so that the next launch need not wait for one."""
        if self._hiring_works and not self._idle:
            try:
                self._rest(self._hire())
            except OSError as error:
                self._hiring_works = False
                log.warning("Cannot start a supervisor: %s.", error.strerror)
            self.flush()

    def replace_supervisors(self) -> None:
        """Give no more work to the present ones: a fault may have damaged their directories."""
        self._idle.clear()
        for hand in self._hands:
            hand.reusable = False
        self._review_soon()

    def configure(self, setup: Setup) -> None:
        self._configured.set()
        if setup != self.setup:
            self.setup = setup
            self._broadcast(setup)

    def renew(self, lease: Lease) -> None:
        self._lease = lease
        self._broadcast(lease)

    def start(self, launch: link.Launch, blobs: dict[str, bytes]) -> None:
        part, program = launch.part, launch.program
        owner = self._by_part.get(job_part(part)) if part[2] else None
        job = owner.works.get(job_part(part)) if owner else None
        if part[2] and not job:  # it failed a moment ago
            self._on_news(Result(link.Ended(part, "stopped")))
            return
        hand = self._by_slot.get(launch.slot)
        if hand is None:
            try:
                hand = self._idle.pop() if self._idle else self._hire()
            except OSError as error:
                message = spool.unwritable(self._spool.path, error)
                self._on_news(Result(link.Ended(part, "node-fault", message=message)))
                return
            if not part[2]:
                here = (held.cpus for held in launch.slices if held.node == self.setup.node)
                hand.cpus = self._cpus.take(sum(here))
            self._review_soon()
        if owner and job:
            work = Work(launch, job.tmpdir, job.job_began_at, job.cpus, owner.directory)
        else:
            # The name cannot be guessed, so nobody can take it first.
            tmpdir = f"{self.tmp}/headway-{part[0]}-{os.urandom(5).hex()}"
            work = Work(launch, tmpdir, time.time(), hand.cpus)
        self._assign(hand, work)
        if (digests := (program.script, program.environment, program.templates)) != hand.digests:
            hand.digests = digests
            self.send(
                hand, messages.Blobs({name: blobs[name] for name in digests if name in blobs})
            )
        self.send(hand, work)

    def forward(self, order: messages.PartOrder) -> None:
        if hand := self._by_part.get(order.part):
            self.send(hand, order)

    def acknowledge(self, parts: tuple[Part, ...]) -> None:
        for part in parts:
            if hand := self._by_part.pop(part, None):
                hand.unacknowledged.discard(part)
                hand.acknowledged.append(part)
        self._review_soon()

    def send(self, hand: Hand, message: messages.ToSupervisor) -> None:
        if hand.channel:
            hand.channel.send(message)
            self._unflushed[hand] = None

    def flush(self) -> None:
        for hand in self._unflushed:
            if hand.channel:
                if hand.acknowledged:
                    hand.channel.send(link.Acknowledge(tuple(hand.acknowledged)))
                    hand.acknowledged.clear()
                hand.channel.flush()
        self._unflushed.clear()

    def close(self) -> None:
        self._unflushed = dict.fromkeys(self._hands)
        self.flush()
        for hand in self._hands:
            if hand.channel:
                hand.channel.close()

    def _broadcast(self, message: Setup | Lease) -> None:
        for hand in self._hands:
            self.send(hand, message)

    def _hire(self) -> Hand:
        hand = Hand(f"{self._spool.path}/{os.urandom(8).hex()}", adopted=False)
        os.mkdir(hand.directory, 0o700)
        try:
            self._forks.supervisor(hand.directory)
            self._connect(hand)
        except OSError:
            shutil.rmtree(hand.directory, ignore_errors=True)
            raise
        self._hands.add(hand)
        return hand

    def _assign(self, hand: Hand, work: Work) -> None:
        launch = work.launch
        hand.works[launch.part] = work
        self._by_part[launch.part] = hand
        if launch.slot:
            hand.slot = launch.slot
            self._by_slot[launch.slot] = hand
        if launch.program.streams:
            hand.streams.add(launch.part)
            self.streams[launch.part] = hand

    def _rest(self, hand: Hand) -> None:
        self._cpus.release(hand.cpus)
        self._by_slot.pop(hand.slot, None)
        hand.cpus, hand.slot, hand.idle_since = (), 0, self._loop.time()
        if hand.reusable:
            self._idle.append(hand)
        self._review_soon()

    def _connect(self, hand: Hand) -> None:
        connection = channel.connect(hand.directory)
        if connection is None:
            hand.reusable = False
            self._background(self._bury(hand))
            return
        receive, closed = partial(self._receive, hand), partial(self._closed, hand)
        hand.channel = Channel(connection, self._loop, _decoder, receive, closed)
        hand.doubtful, hand.digests = set(hand.works), ()
        self.send(hand, self.setup)
        if self._lease:
            self.send(hand, self._lease)

    def _closed(self, hand: Hand, closed: Channel) -> None:
        """It has died, but the nursery keeps its socket open while it kills the job's processes."""
        hand.channel, hand.reusable = None, False
        if hand in self._idle:
            self._idle.remove(hand)
        self._connect(hand)
        self.flush()

    def _receive(self, hand: Hand, _: Channel, received: list[messages.FromSupervisor]) -> None:
        for message in received:
            match message:
                case Result():
                    self._settle(hand, message)
                case messages.Usage(part):
                    self.usage[part] = message
                case messages.Greeting():
                    self._greeted(hand, message)
                case messages.Dropped(part):
                    hand.streams.discard(part)
                    self.streams.pop(part, None)
                    self._review_soon()
                case _:
                    self._on_news(message)

    def _greeted(self, hand: Hand, greeting: messages.Greeting) -> None:
        hand.pid, self._hiring_works = greeting.pid, True
        for part in greeting.streams:
            hand.streams.add(part)
            self.streams[part] = hand
        for part in sorted(hand.doubtful.difference(greeting.parts)):
            self._settle(hand, Result(link.Ended(part, "unused")))
        for part in hand.doubtful.difference(greeting.streams) & hand.streams:
            hand.streams.discard(part)
            del self.streams[part]
        # The controller has acknowledged these while we waited for the greeting.
        hand.acknowledged += [
            part for part in greeting.parts if self._by_part.get(part) is not hand
        ]
        self._review_soon()

    def _settle(self, hand: Hand, result: Result) -> None:
        part = result.ended.part
        if hand.works.pop(part, None):
            hand.unacknowledged.add(part)
            self.usage.pop(part, None)
            if not hand.works:
                self._rest(hand)
            self._on_news(result)

    async def _bury(self, hand: Hand) -> None:
        contents = spool.read(hand.directory)
        for result in contents.results.values():
            self._settle(hand, result)
        if (work := contents.running) and work.launch.part in hand.works:
            log.warning("The supervisor of job %d is gone.", work.launch.part[0])
            rebooted = hand.adopted and not self._spool.same_boot
            known = () if rebooted else contents.processes  # those pids may be anybody's by now
            await chores.kill_remains(hand.directory, work, set(known), self.setup)
            await self._configured.wait()  # for the epilog
            fault = await chores.clear_away(work, self.setup, self._forks)
            cause = "The node restarted." if rebooted else "Its supervisor was killed."
            self._settle(hand, Result(link.Ended(work.launch.part, "lost", message=cause), fault))
        for part in list(hand.works):
            self._settle(hand, Result(self._never_began(hand, part)))
        for part in hand.streams:
            self.streams.pop(part, None)
        hand.buried = True
        if not (hand.pid or hand.adopted):
            self._hiring_works = False  # until a launch shows otherwise
        self._review_soon()

    def _never_began(self, hand: Hand, part: Part) -> link.Ended:
        if not os.path.isdir(hand.directory):
            return link.Ended(part, "lost", message="The node's spool was removed.")
        if hand.pid or hand.adopted:
            return link.Ended(part, "unused")
        message = "The node cannot start a supervisor. Its log may say why."
        return link.Ended(part, "node-fault", message=message)

    def _review_soon(self) -> None:
        if not self._review:
            self._review = self._loop.call_later(_ACKNOWLEDGE_SECONDS, self._tidy)

    def _tidy(self) -> None:
        """Pass acknowledgements on, and let go of supervisors that have nothing left to keep."""
        self._review, now = None, self._loop.time()
        for hand in list(self._hands):
            if hand.acknowledged:
                self._unflushed[hand] = None
            if hand.works or hand.unacknowledged:
                continue
            if hand.buried:
                self._hands.remove(hand)
                shutil.rmtree(hand.directory, ignore_errors=True)
            elif hand.streams or not hand.pid or (self._idle and hand is self._idle[-1]):
                continue
            elif not hand.reusable or now >= hand.idle_since + _IDLE_SECONDS:
                if hand.reusable:
                    hand.reusable = False
                    self._idle.remove(hand)
                self.send(hand, messages.Retire())
            else:
                self._review_soon()
        self.flush()
        self.warm_up()
