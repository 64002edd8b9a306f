"""A supervisor: it runs one part at a time, and keeps each result until that is acknowledged.

Parts that wait for their turn are not in the spool. They are dropped when the agent goes, and the
controller sends them again to the next one, which does not list them.
"""

import contextlib
import math
import os
import select
import socket
from collections import deque

import msgspec
from msgspec.structs import replace

from headway.agent import channel, linux, messages, spool
from headway.agent.channel import Channel
from headway.agent.messages import Result, Setup, Spawned, Work, clock, job_part, lapsed
from headway.agent.supervisor import accounts, spawn
from headway.agent.supervisor.files import Files, Tmpdirs
from headway.agent.supervisor.launcher import Launchers
from headway.agent.supervisor.pack import Packs
from headway.agent.supervisor.poller import Poller
from headway.agent.supervisor.run import Run
from headway.agent.supervisor.sprint import Queued, Sprinter
from headway.agent.supervisor.streams import Streams
from headway.protocol import link
from headway.protocol.link import Part

_BATCH_SECONDS = 0.1  # the longest that a result waits for company
_SYNC_SECONDS = 1.0  # and for the disk, if more tasks are queued behind it
_TIDY_SECONDS = 1.0
_ALONE_SECONDS = 2.0
_OOM_SCORE = "/proc/self/oom_score_adj"

_decoder = msgspec.msgpack.Decoder(list[messages.ToSupervisor])


class Supervisor:
    """The main loop: the agent's messages, the queue of parts, and the journal."""

    def __init__(self, directory: str, listener: socket.socket) -> None:
        linux.adopt_orphans()
        self.setup = Setup("", "")
        self.poller = Poller()
        self.files = Files(directory)
        self.tmpdirs = Tmpdirs()
        self.launchers = Launchers(self.poller)
        self.packs = Packs(self.poller, self._sync_pack)
        self.lease: float | None = None
        self._directory = directory
        self._journal = spool.Journal(directory)
        self._listener = listener
        self._agent: Channel | None = None
        self._news = select.poll()  # from the agent
        self._met_agent = self._retired = False
        self._job: Channel | None = None  # to the supervisor of the running step's job
        self._steps: dict[Channel, messages.Join] = {}
        self._blobs: dict[str, bytes] = {}
        self._queue: deque[Queued] = deque()
        self._sprinter = Sprinter(self)
        self._run: Run | None = None
        self._spawned: list[Spawned] = []
        self._results: dict[Part, Result] = {}
        self._unrecorded = False  # the journal lacks a result
        self._unsynced: list[link.Ended] = []  # their output is in the pack, but not yet on disk
        self._streams: dict[Part, Streams] = {}
        self._accounts: dict[str, accounts.Account] = {}
        self._all_cpus = self._cpus = tuple(os.sched_getaffinity(0))
        self._flush_at = self._sync_at = self._tidy_at = math.inf
        self._is_killed_first = False
        with open(_OOM_SCORE) as file:
            self._own_oom_score = file.read()
        listener.setblocking(False)
        self.poller.add_reader(listener.fileno(), self._accept)

    def serve(self) -> None:
        self.poller.wait(0)  # the agent connected before we were born
        while True:
            wake_at = self._work()
            self._sprinter.pause()
            # Between two tasks, listen before reporting: an order that answers the report is for
            # a task that has begun, and must not find it still in the queue.
            if is_between := bool(self._queue and not self._run):
                self.poller.wait(0)
            if self._run or not self._queue:
                self.tmpdirs.drop_spare()
            else:
                self.tmpdirs.pass_on(self._queue[0][0].tmpdir)
            now = clock()
            if self._streams:
                wake_at = min(wake_at, self._serve_streams(now))
            self._sync_if_due(now)
            if now >= self._flush_at:
                self._flush()
            if now >= self._tidy_at:
                self._tidy()
            if not self._agent:
                if self._done_alone():
                    break
                wake_at = min(wake_at, now + _ALONE_SECONDS)
            elif self._retired and not self._run:
                break
            if not is_between:
                self.poller.wait(min(wake_at, self._flush_at, self._sync_at, self._tidy_at) - now)
        self.launchers.dismiss()
        self.packs.close()
        self._sync_if_due(math.inf)
        self.files.clear()

    # What a run needs

    def has_queue(self) -> bool:
        return bool(self._queue)

    def account(self, user: str) -> accounts.Account:
        if user not in self._accounts:
            self._accounts[user] = accounts.look_up(user if self.setup.shared else None)
        return self._accounts[user]

    def pin(self, cpus: tuple[int, ...]) -> None:
        """Pin ourselves, since posix_spawn cannot pin the child."""
        if (cpus := cpus or self._all_cpus) != self._cpus:
            spawn.pin(cpus)
            self._cpus = cpus

    def rank_for_killing(self, first: bool) -> None:
        """Whether what we start next is the kernel's first choice when memory runs out."""
        if first != self._is_killed_first:
            self._is_killed_first = first
            with contextlib.suppress(OSError), open(_OOM_SCORE, "w") as file:
                file.write("1000" if first else self._own_oom_score)

    def tell(self, message: messages.FromSupervisor) -> None:
        if self._agent:
            self._agent.send(message)
            self._flush_at = 0.0

    def note(self, spawned: Spawned) -> None:
        self._spawned = [spawned]
        with contextlib.suppress(OSError):  # it is one of three ways to find them
            self._journal.append(spawned)

    def steps_of(self, part: Part) -> dict[Channel, int]:
        """The supervisors of a job's later steps, with their pids."""
        if not self._steps:
            return {}
        return {step: join.pid for step, join in self._steps.items() if job_part(join.part) == part}

    # Parts

    def _work(self) -> float:
        while True:
            if run := self._run:
                wake_at = run.advance()
                if not run.result:
                    return wake_at
                self._finish(run.result)
            if not self._queue:
                return math.inf
            has_news = self._begin(self._queue.popleft())
            if not self._run and (has_news or clock() >= self._flush_at):
                return 0.0

    def _begin(self, task: Queued) -> bool:
        """True if the agent has said something meanwhile."""
        work, part = task[0], task[0].launch.part
        if lapsed(work.launch.leased, self.lease, clock()):
            self._report(Result(link.Ended(part, "unused")))
            return False
        try:
            self._journal.append(work)
            # Amid prefetched tasks it adds nothing: after a reboot they all count as lost.
            if not (work.launch.leased or self._queue):
                self._journal.sync()
        except OSError as error:
            message = spool.unwritable(self._directory, error)
            self._report(Result(link.Ended(part, "node-fault", message=message)))
            return False
        # Write, then look. If the agent is still there, its successor will find the entry. If not,
        # the successor may have missed it and had the part sent again, so it must not start here.
        news = self._news.poll(0)
        if not self._agent or (news and news[0][1] != select.POLLIN):
            self._queue.clear()
            self._streams.pop(part, None)
            with contextlib.suppress(OSError):
                self._journal.append(messages.Withdrawn(part))
            return True
        so_far = self._sprinter.run(task, self._queue) if self._queue else None
        if isinstance(so_far, Result):
            self._finish(so_far)
            return bool(news)
        self._sprinter.pause()
        self._run, self._spawned = Run(self, *task, self._streams.get(part), so_far), []
        if work.job_supervisor:
            self._join(self._run, work.job_supervisor)
        return bool(news)

    def _join(self, run: Run, job_supervisor: str) -> None:
        if connection := channel.connect(job_supervisor):
            self._job = Channel(connection, self.poller, _decoder, self._from_job, self._closed)
            self._job.send(messages.Join(run.part, os.getpid()))
            self._job.flush()
        else:
            run.stop("stopped")

    def _finish(self, result: Result) -> None:
        self._run = None
        self._results[result.ended.part] = result
        if result.unsynced:
            self._unsynced.append(result.ended)
        if self._job:
            self._job.close()
            self._job = None
        try:
            self._journal.append(result)
            # A sync for each batch of prefetched tasks would cost an eighth of their rate.
            self._sync_at = min(self._sync_at, clock() + _SYNC_SECONDS if self._queue else 0.0)
        except OSError:
            self._unrecorded = True
        self._report(result)
        if self._journal.bloated:
            self._rewrite_journal()

    def _report(self, result: Result) -> None:
        """A part that never began is not kept: if this is lost, the part is sent again."""
        part, now = result.ended.part, clock()
        self._tidy_at = now + _TIDY_SECONDS
        if streams := self._streams.get(part):
            streams.finish(now)
        if self._agent:
            self._agent.send(result)
            # Report once half of the tasks at hand are done, so that more come before we run dry.
            hurry = len(self._agent.gathered) >= len(self._queue) or result.ended.how != "exit"
            # Otherwise on a beat that all supervisors keep, so that their results share a commit.
            beat = now + _BATCH_SECONDS - now % _BATCH_SECONDS
            self._flush_at = 0.0 if hurry else min(self._flush_at, beat)

    def _forget(self, parts: tuple[Part, ...]) -> None:
        self._tidy_at = clock() + _TIDY_SECONDS
        if kept := tuple(part for part in parts if self._results.pop(part, None)):
            with contextlib.suppress(OSError):  # then the next agent reports them again, harmlessly
                self._journal.append(link.Acknowledge(kept))

    def _flush(self) -> None:
        self._flush_at = math.inf
        self._sync_pack()
        if self._agent:
            self._agent.flush()

    def _sync_pack(self) -> None:
        """No result goes out before its output is on disk, unless it says that this has failed."""
        unsynced, self._unsynced = self._unsynced, []
        if not (unsynced and (pack := self.packs.current)):
            return
        pack.sync()
        if failure := pack.failure:
            cause = {"how": failure.how, "message": failure.message, "exit_code": failure.code}
            failed = {each.part: Result(replace(each, **cause)) for each in unsynced}
            self._results |= failed
            self._rewrite_journal()
            for place, each in enumerate(gathered := self._agent.gathered if self._agent else []):
                if isinstance(each, Result):
                    gathered[place] = failed.get(each.ended.part, each)

    def _sync_if_due(self, now: float) -> None:
        if self._sync_at <= now and self._sync_at != math.inf:
            self._sync_at = math.inf
            with contextlib.suppress(OSError):  # the controller's copy is then the only one
                self._journal.sync()

    def _rewrite_journal(self) -> None:
        running: list[spool.Entry] = [self._run.work, *self._spawned] if self._run else []
        with contextlib.suppress(OSError):
            self._journal.rewrite([*self._results.values(), *running])
            self._unrecorded = False

    def _tidy(self) -> None:
        """Things are quiet, so forget what was kept for the sake of the next task."""
        self._tidy_at = math.inf
        self._accounts.clear()
        self._sprinter.forget()
        if not self._run:
            self.launchers.dismiss()
            self.packs.close()
            self.rank_for_killing(False)
            self.files.clear()
            if not self._results:
                with contextlib.suppress(OSError):
                    self._journal.clear()

    def _done_alone(self) -> bool:
        """With no agent, stay only for what the spool cannot pass on to the next one."""
        if self._journal.removed:  # no agent will ever find us
            if self._run:
                self._run.stop("stopped", grace=0)
            return not self._run
        if self._unrecorded:
            self._rewrite_journal()
        unread = any(streams.unread for streams in self._streams.values())
        return self._met_agent and not (self._run or self._unrecorded or unread)

    def _serve_streams(self, now: float) -> float:
        for part, streams in list(self._streams.items()):
            streams.serve(now)
            if streams.expired(now):
                del self._streams[part]
                self.tell(messages.Dropped(part))
        return min((streams.wake_at for streams in self._streams.values()), default=math.inf)

    # Connections

    def _accept(self) -> None:
        with contextlib.suppress(BlockingIOError, ConnectionError):
            Channel(self._listener.accept()[0], self.poller, _decoder, self._receive, self._closed)

    def _closed(self, closed: Channel) -> None:
        if closed is self._job:
            self._job = None
            if self._run:
                self._run.stop("stopped", grace=0)
        elif not self._steps.pop(closed, None):
            self._met_agent = True
        if closed is self._agent:
            self._agent = None
            for work, _ in self._queue:
                self._streams.pop(work.launch.part, None)
            self._queue.clear()
            for streams in self._streams.values():
                streams.forget_requests()

    def _greet(self, agent: Channel) -> None:
        while self._agent and self._agent.read():
            pass  # the last words of its predecessor
        if former := self._agent:
            former.close()
            self._closed(former)
        self._agent, self._met_agent = agent, True
        self._news = select.poll()
        self._news.register(agent.socket, select.POLLIN | select.POLLRDHUP)
        parts = (*self._results, self._run.part) if self._run else tuple(self._results)
        self.tell(messages.Greeting(os.getpid(), parts, tuple(self._streams), skips_unknown=True))
        for result in self._results.values():
            self.tell(result)
        if self._run and self._run.opened:
            self.tell(self._run.opened)
        if self._run and self._run.fence and len(self._run.work.launch.slices) > 1:
            self.tell(self._run.fence)

    def _from_job(self, job: Channel, received: list[messages.ToSupervisor]) -> None:
        for message in received if (run := self._run) else ():
            assert run
            if isinstance(message, messages.Admit):
                run.admitted = True
            elif isinstance(message, link.Signal):
                run.signal(message.signal, message.target, message.lends)
            elif isinstance(message, link.Stop):
                starved = message.notice == "out_of_memory"
                run.stop("out-of-memory" if starved else "stopped", message.notice, message.grace)

    def _receive(self, sender: Channel, received: list[messages.ToSupervisor]) -> None:
        for message in received:
            match message:
                case Work(launch):
                    self._queue.append((message, self._blobs))
                    if launch.program.streams:
                        self._streams[launch.part] = Streams(self.poller, self.tell)
                case link.Acknowledge(parts):
                    self._forget(parts)
                case messages.Blobs(blobs):
                    self._blobs = blobs
                case messages.Lease(until):
                    self.lease = until
                case Setup():
                    if sender is not self._agent:
                        self._greet(sender)
                    self.setup = message
                    self._sprinter.forget()
                case messages.Ask():
                    self._ask(message)
                case messages.Join(part):
                    self._steps[sender] = message
                    if self._run and self._run.part == job_part(part):
                        self._run.admit(sender)
                case messages.Retire():
                    self._retired = True
                case (
                    link.Stop()
                    | link.Recall()
                    | link.Signal()
                    | link.Retime()
                    | link.Fenced()
                    | link.Tell()
                ):
                    if self._run and self._run.part == message.part:
                        _obey(self._run, message)
                    else:
                        self._obey_in_queue(message)

    def _ask(self, ask: messages.Ask) -> None:
        request = ask.request
        if streams := self._streams.get((request.job, request.attempt, request.step)):
            streams.ask(ask, clock())
        else:
            self.tell(messages.Reply(ask.call, messages.unknown_part(request)))

    def _obey_in_queue(self, order: messages.PartOrder) -> None:
        for place, (work, blobs) in enumerate(self._queue):
            if work.launch.part != order.part:
                continue
            if isinstance(order, link.Recall) and not (place or self._run):
                return  # the end of the one before tells the controller that it has begun
            if isinstance(order, link.Stop | link.Recall):
                del self._queue[place]
                self._report(Result(link.Ended(order.part, "unused")))
            elif isinstance(order, link.Retime):
                launch = msgspec.structs.replace(work.launch, time=order.time)
                self._queue[place] = (msgspec.structs.replace(work, launch=launch), blobs)
            return


def _obey(run: Run, order: messages.PartOrder) -> None:
    match order:
        case link.Stop():
            run.stop("stopped", order.notice, order.grace)
        case link.Signal():
            run.signal(order.signal, order.target, order.lends)
        case link.Retime():
            run.retime(order)
        case link.Fenced():
            run.fenced(order)
        case link.Tell():
            run.tell(order.text)
