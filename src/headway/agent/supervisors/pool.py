"""The agent's supervisors: handing them work, finding them again, and cleaning up."""

import asyncio
import logging
import os
import shutil
import signal
import time
from collections.abc import Callable, Coroutine
from functools import partial

import msgspec

from headway.agent import channel, messages, spool, tree
from headway.agent.channel import Channel
from headway.agent.hardware.pinning import CpuPool
from headway.agent.messages import Lease, Result, Setup, Work, job_part
from headway.agent.supervisors import cleanup
from headway.agent.supervisors.fork_client import ForkClient
from headway.agent.supervisors.sampling import Sampler
from headway.protocol import link
from headway.protocol.link import Part

log = logging.getLogger(__name__)

_STUCK_SECONDS = 1.0  # after the lease, and before the controller's margin is up
_IDLE_SECONDS = 5.0  # then a supervisor retires, unless it is the last
_ACKNOWLEDGE_SECONDS = 0.2  # an acknowledgement waits this long for a launch to ride with

_decoder = msgspec.msgpack.Decoder(list[messages.FromSupervisor])

News = Result | messages.Reply | link.Fence | link.Opened


class SupervisorHandle:
    """What the agent knows of one supervisor."""

    def __init__(self, directory: str, adopted: bool) -> None:
        self.directory = directory
        self.adopted = adopted  # from an earlier agent, perhaps of another release
        self.reusable = not adopted
        self.outdated = adopted  # until its greeting says otherwise
        self.channel: Channel | None = None
        self.pid = 0  # once it has greeted us
        self.gone = False
        self.works: dict[Part, Work] = {}  # running or waiting, in order
        self.doubtful: set[Part] = set()  # those from before this connection
        self.unacknowledged: set[Part] = set()
        self.acknowledged: list[Part] = []  # and it has yet to be told
        self.streams: set[Part] = set()
        self.slot = 0
        self.cpus: tuple[int, ...] = ()  # held in the pool
        self.digests: tuple[str, ...] = ()  # of the blobs that it has
        self.idle_since = 0.0


class SupervisorPool:
    """Gives each launch to an idle supervisor or a new one, and passes their news on."""

    def __init__(
        self,
        setup: Setup,
        store: spool.Spool,
        forks: ForkClient,
        cpus: CpuPool,
        on_news: Callable[[News], None],
        background: Callable[[Coroutine[None, None, None]], None],
    ) -> None:
        self.setup = setup
        self.usage: dict[Part, messages.Usage] = {}
        self.sampler = Sampler()
        self.streams: dict[Part, SupervisorHandle] = {}
        self._spool, self._forks, self._cpus = store, forks, cpus
        self._on_news, self._background = on_news, background
        self._loop = asyncio.get_running_loop()
        self._lease: Lease | None = None
        self._configured = asyncio.Event()
        self._handles: set[SupervisorHandle] = set()
        self._idle: list[SupervisorHandle] = []
        self._by_part: dict[Part, SupervisorHandle] = {}
        self._by_slot: dict[int, SupervisorHandle] = {}
        self._unflushed: dict[SupervisorHandle, None] = {}
        self._review: asyncio.TimerHandle | None = None
        self._lapse: asyncio.TimerHandle | None = None
        self._can_spawn = True
        self.tmp = cleanup.temporary_directory(setup.shared)

    def pids(self) -> set[int]:
        return {handle.pid for handle in self._handles if handle.pid}

    def pid_of(self, part: Part) -> int:
        """That of the supervisor which runs the part now, or 0."""
        handle = self._by_part.get(part)
        return handle.pid if handle and next(iter(handle.works), None) == part else 0

    def awaits_greetings(self) -> bool:
        """Whether a supervisor from before our time has yet to say which streams it holds."""
        return any(handle.adopted and handle.channel and not handle.pid for handle in self._handles)

    def recover(self) -> tuple[list[Part], list[Result]]:
        """Take over what the spool holds: the parts that are running, and the results."""
        running: list[Part] = []
        results: list[Result] = []
        for directory in self._spool.supervisors():
            contents, handle = (
                spool.read_to_report(directory),
                SupervisorHandle(directory, adopted=True),
            )
            if not self._spool.same_boot:
                contents.results = {p: r for p, r in contents.results.items() if not r.unsynced}
            self._handles.add(handle)
            handle.unacknowledged.update(contents.results)
            self._by_part |= dict.fromkeys(contents.results, handle)
            results += contents.results.values()
            if work := contents.running:
                running.append(work.launch.part)
                handle.cpus = () if work.launch.part[2] else self._cpus.hold(work.cpus)
                self._assign(handle, work)
            self._connect(handle)
        return running, sorted(results, key=lambda result: result.ended.ended_at or 0.0)

    def warm_up(self) -> None:
        """Have a supervisor ready, so that the next launch need not wait for one."""
        if self._can_spawn and not self._idle:
            try:
                self._make_idle(self._spawn())
            except OSError as error:
                self._can_spawn = False
                log.warning("Cannot start a supervisor: %s.", error.strerror)
            self.flush()

    def replace_supervisors(self) -> None:
        """Give no more work to the present ones: a fault may have damaged their directories."""
        self._idle.clear()
        for handle in self._handles:
            handle.reusable = False
        self._review_soon()

    def configure(self, setup: Setup) -> None:
        self._configured.set()
        if setup != self.setup:
            self.setup = setup
            self._broadcast(setup)

    def relabel(self, cards: tuple[str, ...]) -> None:
        if cards != self.setup.cards:
            self.setup = msgspec.structs.replace(self.setup, cards=cards)
            self._broadcast(self.setup)

    def renew(self, lease: Lease) -> None:
        self._lease = lease
        self._broadcast(lease)
        if self._lapse:
            self._lapse.cancel()
        if lease.until is not None:
            left = lease.until - messages.clock() + _STUCK_SECONDS
            self._lapse = self._loop.call_later(left, self._stop_packed_jobs)

    def _stop_packed_jobs(self) -> None:
        """Their supervisors write to users' files, and may hang there when the lease lapses."""
        for handle in self._handles:
            work = next(iter(handle.works.values()), None)
            if (
                work
                and handle.channel
                and handle.pid
                and work.launch.leased
                and work.launch.program.pack
            ):
                stuck = [each.pid for each in tree.descendants([handle.pid])]
                tree.send([*stuck, handle.pid], signal.SIGKILL)

    def start(self, launch: link.Launch, blobs: dict[str, bytes]) -> None:
        part, program = launch.part, launch.program
        owner = self._by_part.get(job_part(part)) if part[2] else None
        job = owner.works.get(job_part(part)) if owner else None
        if part[2] and not job:  # it failed a moment ago
            self._on_news(Result(link.Ended(part, "stopped")))
            return
        handle = self._by_slot.get(launch.slot)
        if handle is None:
            try:
                handle = self._idle.pop() if self._idle else self._spawn()
            except OSError as error:
                message = spool.unwritable(self._spool.path, error)
                self._on_news(Result(link.Ended(part, "node-fault", message=message)))
                return
            if not part[2]:
                handle.cpus = self._take_cpus(launch)
            self._review_soon()
        if owner and job:
            work = Work(launch, job.tmpdir, job.job_began_at, job.cpus, owner.directory)
        else:
            # The name cannot be guessed, so nobody can take it first.
            tmpdir = f"{self.tmp}/headway-{part[0]}-{os.urandom(5).hex()}"
            work = Work(launch, tmpdir, time.time(), handle.cpus)
        self._assign(handle, work)
        if (digests := (program.script, program.environment, program.templates)) != handle.digests:
            handle.digests = digests
            self.send(
                handle, messages.Blobs({name: blobs[name] for name in digests if name in blobs})
            )
        self.send(handle, work)

    def _take_cpus(self, launch: link.Launch) -> tuple[int, ...]:
        held = next(each for each in launch.slices if each.node == self.setup.node)
        program, domains = launch.program, self.setup.card_domains
        near = [domains[card] for card, _ in held.gpus if card < len(domains)]
        spread = bool(program.pinning and program.pinning.across_sockets)
        return self._cpus.take(held.cpus, program.binding == "cores", near, spread)

    def forward(self, order: messages.PartOrder) -> None:
        handle = self._by_part.get(order.part)
        if handle and not (handle.outdated and isinstance(order, link.Tell)):
            self.send(handle, order)
            work = handle.works.get(order.part)
            if isinstance(order, link.Signal) and order.lends is not None and work:
                self._cpus.release(handle.cpus)
                handle.cpus = () if order.lends else self._cpus.hold(work.cpus)

    def acknowledge(self, parts: tuple[Part, ...]) -> None:
        for part in parts:
            if handle := self._by_part.pop(part, None):
                handle.unacknowledged.discard(part)
                handle.acknowledged.append(part)
        self._review_soon()

    def send(self, handle: SupervisorHandle, message: messages.ToSupervisor) -> None:
        if handle.channel:
            handle.channel.send(message)
            self._unflushed[handle] = None

    def flush(self) -> None:
        for handle in self._unflushed:
            if handle.channel:
                if handle.acknowledged:
                    handle.channel.send(link.Acknowledge(tuple(handle.acknowledged)))
                    handle.acknowledged.clear()
                handle.channel.flush()
        self._unflushed.clear()

    def close(self) -> None:
        self._unflushed = dict.fromkeys(self._handles)
        self.flush()
        for handle in self._handles:
            if handle.channel:
                handle.channel.close()

    def _broadcast(self, message: Setup | Lease) -> None:
        for handle in self._handles:
            self.send(handle, message)

    def _spawn(self) -> SupervisorHandle:
        handle = SupervisorHandle(f"{self._spool.path}/{os.urandom(8).hex()}", adopted=False)
        os.mkdir(handle.directory, 0o700)
        try:
            self._forks.supervisor(handle.directory)
            self._connect(handle)
        except OSError:
            shutil.rmtree(handle.directory, ignore_errors=True)
            raise
        self._handles.add(handle)
        return handle

    def _assign(self, handle: SupervisorHandle, work: Work) -> None:
        launch = work.launch
        handle.works[launch.part] = work
        self._by_part[launch.part] = handle
        if launch.slot:
            handle.slot = launch.slot
            self._by_slot[launch.slot] = handle
        if launch.program.streams:
            handle.streams.add(launch.part)
            self.streams[launch.part] = handle

    def _make_idle(self, handle: SupervisorHandle) -> None:
        self._cpus.release(handle.cpus)
        self._by_slot.pop(handle.slot, None)
        handle.cpus, handle.slot, handle.idle_since = (), 0, self._loop.time()
        if handle.reusable:
            self._idle.append(handle)
        self._review_soon()

    def _connect(self, handle: SupervisorHandle) -> None:
        connection = channel.connect(handle.directory)
        if connection is None:
            handle.reusable = False
            self._background(self._clean_up_after(handle))
            return
        receive, closed = partial(self._receive, handle), partial(self._closed, handle)
        handle.channel = Channel(connection, self._loop, _decoder, receive, closed)
        handle.doubtful, handle.digests = set(handle.works), ()
        self.send(handle, self.setup)
        if self._lease:
            self.send(handle, self._lease)

    def _closed(self, handle: SupervisorHandle, closed: Channel) -> None:
        """It has died, but the fork server holds its socket until the job's processes have too."""
        handle.channel, handle.reusable = None, False
        if handle in self._idle:
            self._idle.remove(handle)
        self._connect(handle)
        self.flush()

    def _receive(
        self, handle: SupervisorHandle, _: Channel, received: list[messages.FromSupervisor]
    ) -> None:
        for message in received:
            match message:
                case Result():
                    self._settle(handle, message)
                case messages.Usage(part):
                    self.usage[part] = message
                    self.sampler.note(message)
                case messages.Greeting():
                    self._greeted(handle, message)
                case messages.Dropped(part):
                    handle.streams.discard(part)
                    self.streams.pop(part, None)
                    self._review_soon()
                case _:
                    self._on_news(message)

    def _greeted(self, handle: SupervisorHandle, greeting: messages.Greeting) -> None:
        handle.pid, self._can_spawn = greeting.pid, True
        handle.outdated = not greeting.skips_unknown
        for part in greeting.streams:
            handle.streams.add(part)
            self.streams[part] = handle
        for part in sorted(handle.doubtful.difference(greeting.parts)):
            self._settle(handle, Result(link.Ended(part, "unused")))
        for part in handle.doubtful.difference(greeting.streams) & handle.streams:
            handle.streams.discard(part)
            del self.streams[part]
        # The controller has acknowledged these while we waited for the greeting.
        handle.acknowledged += [
            part for part in greeting.parts if self._by_part.get(part) is not handle
        ]
        self._review_soon()

    def _settle(self, handle: SupervisorHandle, result: Result) -> None:
        part = result.ended.part
        if handle.works.pop(part, None):
            handle.unacknowledged.add(part)
            self.usage.pop(part, None)
            self.sampler.forget(part)
            if not handle.works:
                self._make_idle(handle)
            self._on_news(result)

    async def _clean_up_after(self, handle: SupervisorHandle) -> None:
        contents = spool.read_to_report(handle.directory)
        for result in contents.results.values():
            self._settle(handle, result)
        if (work := contents.running) and work.launch.part in handle.works:
            log.warning("The supervisor of job %d is gone.", work.launch.part[0])
            rebooted = handle.adopted and not self._spool.same_boot
            known = () if rebooted else contents.processes  # those pids may be anybody's by now
            await cleanup.kill_remains(handle.directory, work, set(known), self.setup)
            await self._configured.wait()  # for the epilog
            fault = await cleanup.clear_away(work, self.setup, self._forks)
            cause = "The node restarted." if rebooted else "Its supervisor was killed."
            self._settle(handle, Result(link.Ended(work.launch.part, "lost", message=cause), fault))
        for part in list(handle.works):
            self._settle(handle, Result(self._never_began(handle, part)))
        for part in handle.streams:
            self.streams.pop(part, None)
        handle.gone = True
        if not (handle.pid or handle.adopted):
            self._can_spawn = False  # until a launch shows otherwise
        self._review_soon()

    def _never_began(self, handle: SupervisorHandle, part: Part) -> link.Ended:
        if not os.path.isdir(handle.directory):
            return link.Ended(part, "lost", message="The node's spool was removed.")
        if handle.pid or handle.adopted:
            return link.Ended(part, "unused")
        message = "The node cannot start a supervisor. Its log may say why."
        return link.Ended(part, "node-fault", message=message)

    def _review_soon(self) -> None:
        if not self._review:
            self._review = self._loop.call_later(_ACKNOWLEDGE_SECONDS, self._tidy)

    def _tidy(self) -> None:
        """Pass acknowledgements on, and let go of supervisors that have nothing left to keep."""
        self._review, now = None, self._loop.time()
        for handle in list(self._handles):
            if handle.acknowledged:
                self._unflushed[handle] = None
            if handle.works or handle.unacknowledged:
                continue
            if handle.gone:
                self._handles.remove(handle)
                shutil.rmtree(handle.directory, ignore_errors=True)
            elif handle.streams or not handle.pid or (self._idle and handle is self._idle[-1]):
                continue
            elif not handle.reusable or now >= handle.idle_since + _IDLE_SECONDS:
                if handle.reusable:
                    handle.reusable = False
                    self._idle.remove(handle)
                self.send(handle, messages.Retire())
            else:
                self._review_soon()
        self.flush()
        self.warm_up()
