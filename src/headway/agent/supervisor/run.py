"""One part on one node, from its prolog to its epilog."""

import math
import os
import time
from collections.abc import Generator
from functools import partial
from signal import SIGSTOP
from typing import Literal, Protocol

from msgspec.structs import replace

from headway.agent import hooks, tree
from headway.agent.cgroups import Group
from headway.agent.channel import Channel
from headway.agent.containers import entering
from headway.agent.hardware import visibility
from headway.agent.messages import (
    Admit,
    Result,
    Setup,
    Spawned,
    Usage,
    Work,
    clock,
    lapsed,
    ordinal,
)
from headway.agent.supervisor import children, spawn
from headway.agent.supervisor.accounts import Account
from headway.agent.supervisor.children import Waiting
from headway.agent.supervisor.context import Context
from headway.agent.supervisor.failure import LaunchFailure, NodeFault
from headway.agent.supervisor.files import Files, Tmpdirs, remove_tree
from headway.agent.supervisor.launcher import HeadStart, Launchers
from headway.agent.supervisor.meter import Meter
from headway.agent.supervisor.pack import Pack, Packs
from headway.agent.supervisor.pmi import Pmi
from headway.agent.supervisor.poller import Poller
from headway.agent.supervisor.ranks import Ranks, exit_code
from headway.agent.supervisor.streams import Streams
from headway.model.errors import HeadwayError
from headway.model.jobs import Span, Target
from headway.model.units import format_size
from headway.protocol import link

How = Literal["exit", "stopped", "timeout", "out-of-memory", "launch", "node-fault", "lease"]

_STRAY_SECONDS = 0.2  # lets a `tee` in the background write out its last lines
_EARLIEST_WARNING_SECONDS = 1.0  # so that the job can set its handler first
_NOTICE_SECONDS = 10.0
_USAGE_SECONDS = 2.0
_UNIQUE = "headway unique"  # in a fence's entries; MPI's own keys have no blanks


class Host(Protocol):
    """What a run needs of its supervisor."""

    setup: Setup
    poller: Poller
    files: Files
    tmpdirs: Tmpdirs
    launchers: Launchers
    packs: Packs
    lease: float | None

    def has_queue(self) -> bool: ...
    def account(self, user: str) -> Account: ...
    def pin(self, cpus: tuple[int, ...]) -> None: ...
    def rank_for_killing(self, first: bool) -> None: ...
    def tell(self, message: Usage | link.Fence | link.Opened) -> None: ...
    def note(self, spawned: Spawned) -> None: ...
    def steps_of(self, part: link.Part) -> dict[Channel, int]: ...


class Run:
    """A part's life, written as one generator that `advance` resumes after each event."""

    def __init__(
        self,
        host: Host,
        work: Work,
        blobs: dict[str, bytes],
        streams: Streams | None,
        head_start: HeadStart | None = None,
    ) -> None:
        self.work, self.part = work, work.launch.part
        self.time = work.launch.time
        self.admitted = not self.part[2]  # a later step waits for the word of the job's supervisor
        self.fence: link.Fence | None = None  # the latest that it has reached
        self.opened: link.Opened | None = None
        self._fenced_in = False
        self.result: Result | None = None
        self._host, self._blobs, self._streams = host, blobs, streams
        self._launch, self._program = work.launch, work.launch.program
        self._began, self._started_at = head_start[:2] if head_start else (clock(), time.time())
        self._how: How | None = None  # the first cause of its end
        self._message = self._notice = ""
        self._failure: LaunchFailure | None = None
        self._stage = ""  # at which its launch failed
        self._kill_at = math.inf
        self._warned = self._active = self._owns_node = False
        self._paused_at = 0.0  # while it is suspended; afterwards `_began` moves on by as much
        self._usage_at = 0.0
        self._early_signals: list[tuple[int, Target]] = []
        self._context = head_start.context if head_start else None
        self._ranks: Ranks | None = None
        self._pmi: Pmi | None = None
        self._group: Group | None = None
        self._meter = Meter(0, None, self._began)
        self._life = self._live(head_start)

    def advance(self) -> float:
        """Act on whatever has happened. Returns when to call again, unless there is a `result`."""
        now = clock()
        limit = math.inf if self.time is None or self._paused_at else self._began + self.time
        lease = self._host.lease if self._launch.leased else None
        if now >= limit and not self._how:
            self.stop("timeout", "timeout")
        if lapsed(self._launch.leased, lease, now) and self._kill_at > now:
            self.stop("lease", "node_failed", grace=0)
        wake_at = next(self._life, now)
        if not self._how:
            wake_at = min(wake_at, limit)
        return min(wake_at, lease) if lease is not None and lease > now else wake_at

    def stop(self, how: How, notice: str = "", grace: float | None = None) -> None:
        """Only the first cause counts, but a later one may shorten the grace."""
        seconds = self._program.grace if grace is None else grace
        if self._kill_at == math.inf and self._active and self._ranks and seconds > 0:
            self._ranks.ask_to_stop()
        self._kill_at = min(self._kill_at, clock() + seconds)
        if not self._how:
            self._how, self._notice = how, notice
        self._tell_steps(link.Stop(self.part, self._notice, seconds))

    def signal(self, number: int, target: Target, lends: bool | None = None) -> None:
        if lends and not self._paused_at:
            self._paused_at = clock()
        elif lends is False and self._paused_at:
            self._began, self._paused_at = self._began + clock() - self._paused_at, 0.0
        if not self._active:
            self._early_signals.append((number, target))
            return
        self._signal_own(number, target)
        if target != "main":
            self._tell_steps(link.Signal(self.part, number, lends=lends))

    def retime(self, order: link.Retime) -> None:
        self.time = order.time and order.time - order.paused
        if order.replaces_warn:
            self._program = replace(self._program, warn=order.warn)
        if not self._paused_at and self.time is not None and self._warn_at() > clock():
            self._warned = False

    def fenced(self, fenced: link.Fenced) -> None:
        if self._fenced_in and self.fence and fenced.number == self.fence.number:
            self._fenced_in = False
            if self._pmi:
                self._pmi.release(fenced.entries)
            elif self._ranks and self._ranks.unique is None:
                self._ranks.name_outputs(fenced.entries.get(_UNIQUE, ""))

    def tell(self, text: str) -> None:
        """Add a line to its error stream."""
        ranks, line = self._ranks, f"{text}\n".encode()
        if not (self._active and ranks and ranks.all and ranks.learn_unique() is not None):
            return
        if isinstance(path := ranks.all[0].fields["error"], str):
            ranks.as_user(lambda: os.write(spawn.open_output(path, os.O_NONBLOCK), line))
        elif ranks.pack:
            ranks.pack.write(line)
        elif self._streams:
            self._streams.add(0, 2, line)

    def admit(self, step: Channel) -> None:
        if self._how:
            step.send(link.Stop(self.part))
        elif self._active:
            step.send(Admit())
            if self._paused_at:  # it was on its way when the job was suspended
                step.send(link.Signal(self.part, SIGSTOP, lends=True))
        step.flush()

    def _is_stopped(self) -> bool:
        return bool(self._how)

    def _signal_own(self, number: int, target: Target) -> None:
        if self._ranks and (target != "steps" or self.part[2]):
            self._ranks.signal(number, only_ranks=target == "main")

    def _live(self, head_start: HeadStart | None) -> Waiting:
        try:
            yield from self._start(head_start)
        except LaunchFailure as failure:
            self._fail(failure)
        except (HeadwayError, ValueError, OverflowError) as error:
            self._fail(LaunchFailure(f"The job cannot be started: {error}"))
        except OSError as error:
            self._fail(NodeFault(f"The node cannot start a process: {error.strerror}."))
        if self._ranks:
            yield from self._watch(self._ranks)
        span = self._close_output(self._ranks.pack) if self._ranks and self._ranks.pack else None
        ended = self._ended(span or (self._ranks.earlier if self._ranks else None))
        fault = yield from self._clean_up(ended)
        self.result = Result(
            ended, fault, unsynced=bool(span and span[1] and self._host.has_queue())
        )

    def _fail(self, failure: LaunchFailure) -> None:
        if self._active and (len(self._launch.slices) > 1 or (self._ranks and self._ranks.running)):
            # After a node's fault a job is always run again, so none of it may have run.
            failure = LaunchFailure(failure.message, failure.code, failure.stage)
        if not self._how:
            self._failure, self._message, self._stage = failure, failure.message, failure.stage
        self.stop(failure.how, grace=0)

    def _start(self, head_start: HeadStart | None) -> Waiting:
        host, setup, work = self._host, self._host.setup, self.work
        account = host.account(self._launch.user)
        if not (context := self._context):
            context = self._context = Context(setup, work, self._blobs, account, host.files.path)
            host.files.provide(context.files(), account)
        host.pin(work.cpus)
        self._contain(context)
        ranks = self._ranks = Ranks(context, self._group, self._meter, host.launchers)
        if head_start:
            ranks.pack = host.packs.current if self._program.pack else None
            self._owns_node = self._active = True
            ranks.take_over(head_start)
            return
        if not self.part[2]:
            host.tmpdirs.make(work.tmpdir, account)
            self._owns_node = True
            if setup.prolog:
                yield from self._prolog()
        if self._program.pack and not self._how:
            ranks.pack = yield from host.packs.begin(
                context, lambda: ranks.forker, self._is_stopped
            )
        elif ordinal(self._launch) > 1 and not (self.part[2] or self._how):
            yield from ranks.find_earlier_output(self._is_stopped)
        while not self.admitted and not self._how:
            yield math.inf
        several_nodes = len(self._launch.slices) > 1
        if context.parallel and not self._how:
            yield from self._prepare(ranks)
        if several_nodes and not self._how:
            self._reach(0, {})
            while self._fenced_in and not self._how:
                yield math.inf
        if self._how:
            return
        if context.parallel:
            self._pmi = Pmi(host.poller, self._launch, len(ranks.all), self._reach, self._abort)
        # Those that booked memory are held to it, so they are not why the node has run out.
        host.rank_for_killing(first=not context.layout.job_held.memory)
        self._active = True
        if not self._launch.slot:
            self._meter.count_traffic()
        ranks.start(self._streams, self._pmi, context.parallel, host.has_queue())
        if self._streams:
            self._streams.started()
        self._tell_steps(Admit())
        for number, target in self._early_signals:
            self.signal(number, target)

    def _contain(self, context: Context) -> None:
        setup, held, memory = self._host.setup, context.layout.held, context.layout.held.memory
        if context.needs_cgroup:
            group = Group(setup.cgroup, self.part)
            try:
                group.create(memory, () if self.part[2] else visibility.denied(setup, held.gpus))
            except OSError as error:
                raise NodeFault(f"Cannot set up {group.path}: {error.strerror}.") from None
            self._group = group
        self._meter = Meter(memory, self._group, self._began)

    def _ids(self) -> tuple[int, ...]:
        return (self._ranks.account.uid, self._ranks.account.gid) if self._ranks else ()

    def _prolog(self) -> Waiting:
        self._host.launchers.dismiss()
        setup = self._host.setup
        variables = hooks.environment(setup, self.work, None, self._ids())
        fault = yield from children.run_hook(
            "prolog", setup.prolog, variables, setup.hook_timeout, self._is_stopped
        )
        if fault:
            raise NodeFault(fault)

    def _prepare(self, ranks: Ranks) -> Waiting:
        pid = ranks.as_user(partial(spawn.prepare, ranks.claim, self.work))
        if (yield from children.finish(pid, math.inf, self._is_stopped)):
            failure = ranks.forker.complaint(pid)
            failure = failure or LaunchFailure("The output files could not be prepared.")
            if self._streams:
                self._streams.add(ranks.all[0].number, 2, f"headway: {failure}\n".encode())
            raise failure
        ranks.learn_unique()

    def _reach(self, number: int, entries: dict[str, str]) -> None:
        if self._ranks and self._ranks.unique:  # the first node tells the others
            entries = {**entries, _UNIQUE: self._ranks.unique}
        self.fence, self._fenced_in = link.Fence(self.part, number, entries), True
        if len(self._launch.slices) > 1:
            self._host.tell(self.fence)
        else:
            self.fenced(link.Fenced(self.part, number))

    def _abort(self, rank: int, code: int) -> None:
        if self._ranks and not self._how:
            self._ranks.fail(rank, code)
            self._message = f"Rank {rank} called MPI_Abort."
            self.stop("exit")

    def _watch(self, ranks: Ranks) -> Waiting:
        """Until no process is left. A part with no ranks here holds the node until it stops."""
        meter = self._meter
        if ranks.running and not self._how:
            yield meter.sample_at  # nothing can have happened yet
        while True:
            alive, now = ranks.reap(), clock()
            if now >= meter.sample_at and (alive or not ranks.all):
                self._sample(ranks, now)
            if not self._how:
                self._judge(ranks, alive, now)
            if self._how and not alive:
                break
            if now >= self._kill_at:
                ranks.kill()
                yield now + children.KILL_AGAIN_SECONDS
            else:
                yield min(meter.sample_at, self._kill_at, self._warn(now))
        self._active = False

    def _judge(self, ranks: Ranks, alive: bool, now: float) -> None:
        if self._meter.over:
            limit = self._meter.limit
            self._message = (
                f"It used more than its {format_size(limit)} of memory." if limit else ""
            )
            self.stop("out-of-memory", "out_of_memory", grace=0)
        elif ranks.pack and ranks.pack.failure:
            self._fail(ranks.pack.failure)
        elif ranks.complaint:
            self._message, self._stage = ranks.complaint.message, ranks.complaint.stage
            self.stop("launch", grace=0)
        elif ranks.all and not ranks.running:
            self._how = "exit"
            if alive:
                self._kill_at = now + _STRAY_SECONDS
        elif ranks.first_failure and self._program.fail_together:
            self.stop("exit")

    def _sample(self, ranks: Ranks, now: float) -> None:
        self._host.rank_for_killing(False)
        if not (self.opened or self.part[2]) and (logs := ranks.logs()):
            self.opened = link.Opened(
                self.part,
                logs,
                ranks.unique or "",
                ranks.pack.opened() if ranks.pack else ranks.earlier,
                ranks.starts,
            )
            self._host.tell(self.opened)
        if not self._usage_at and ranks.running:
            found = filter(None, map(tree.look_up, ranks.running))
            self._host.note(Spawned(tuple((each.pid, each.started) for each in found)))
        steps = list(self._host.steps_of(self.part).values())
        self._meter.sample(steps)
        if now >= self._usage_at:
            self._usage_at = now + _USAGE_SECONDS
            meter, seconds = self._meter, (self._paused_at or clock()) - self._began
            self._host.tell(
                Usage(self.part, meter.cpu_seconds, meter.peak, seconds, meter.take_memory())
            )

    def _warn_at(self) -> float:
        if self._program.warn is None or self.time is None:
            return math.inf
        earliest = min(_EARLIEST_WARNING_SECONDS, self.time / 2)
        return self._began + max(self.time - self._program.warn.before, earliest)

    def _warn(self, now: float) -> float:
        """Send the warning if it is due. Returns when it will be."""
        warn = self._program.warn
        if warn is None or self._warned or self._how or self._paused_at:
            return math.inf
        if now < (warn_at := self._warn_at()):
            return warn_at
        self._warned = True
        self._signal_own(warn.signal, warn.target)  # each later step has a warning of its own
        return math.inf

    def _tell_steps(self, message: link.Stop | link.Signal | Admit) -> None:
        for step in self._host.steps_of(self.part):
            step.send(message)
            step.flush()

    def _close_output(self, pack: Pack) -> Span:
        """Amid prefetched tasks the pack is synced for a batch, before that is reported."""
        span = pack.finish()
        if not self._host.has_queue():
            pack.sync()
        if failure := pack.failure:
            self._failure, self._message, self._stage = failure, failure.message, failure.stage
            self._how = failure.how
        return span

    def _ended(self, span: Span | None) -> link.Ended:
        ranks, rank, number = self._ranks, None, None
        code = self._failure.code if self._failure else None
        if ranks and ranks.first_failure and not self._failure:
            rank, raw = ranks.first_failure
            code, number = exit_code(raw), -raw if raw < 0 else None
        elif ranks and ranks.all and ranks.started and not self._failure:
            code = 0
        logs = ranks.logs() if ranks and not self.part[2] else ()
        return link.Ended(
            self.part,
            self._how or "exit",
            None if self._how == "node-fault" else code,
            number,
            rank,
            max(ranks.highest_code if ranks else 0, code or 0),
            self._message,
            self._started_at,
            time.time(),
            self._meter.cpu_seconds,
            self._meter.peak,
            self._stage,
            logs,
            ranks.unique or "" if ranks and logs else "",
            round(self._meter.system_seconds, 3),
            self._meter.traffic,
            span=span,
            starts=ranks.starts if ranks and logs else (),
        )

    def _clean_up(self, ended: link.Ended) -> Generator[float, None, str]:
        """Returns the fault of the node's that came to light, if any."""
        setup, fault = self._host.setup, ""
        if self._pmi:
            self._pmi.close()
        if self._host.steps_of(self.part):
            self._tell_steps(link.Stop(self.part, self._notice))
            while self._host.steps_of(self.part):
                yield math.inf
        try:
            if self._launch.runtime:
                yield from self._remove_containers()
            if self._notice:
                yield from self._write_notice()
            if self._owns_node and setup.epilog:
                self._host.launchers.dismiss()
                variables = hooks.environment(setup, self.work, ended, self._ids())
                fault = yield from children.run_hook(
                    "epilog", setup.epilog, variables, setup.hook_timeout
                )
            ranks, tmpdir = self._ranks, self.work.tmpdir
            if self._owns_node and ranks and not self._host.tmpdirs.give_back(tmpdir):
                pid = ranks.as_user(partial(remove_tree, tmpdir))
                yield from children.finish(pid, clock() + setup.hook_timeout)
        except OSError as error:
            fault = fault or f"The node cannot clean up after a job: {error.strerror}."
        if self._group:
            self._group.remove()
        if self._ranks:
            self._ranks.close()
        return fault

    def _remove_containers(self) -> Waiting:
        ranks, context = self._ranks, self._context
        if ranks and context and ranks.started and entering.stands_between(self._launch.runtime):
            pid = ranks.as_user(partial(entering.remove, context, ranks.all))
            yield from children.finish(pid, clock() + self._host.setup.hook_timeout)

    def _write_notice(self) -> Waiting:
        ranks, context = self._ranks, self._context
        if not (ranks and context and ranks.started and ranks.all and ranks.all[0].number == 0):
            return
        if ranks.learn_unique() is None:  # it was stopped before it had a file of its own
            return
        try:
            text = context.notice(self._notice, ranks.all[0])
        except HeadwayError:
            return
        path = ranks.all[0].fields["error"]
        if text and isinstance(path, str):
            pid = ranks.as_user(lambda: os.write(spawn.open_output(path, os.O_NONBLOCK), text))
            yield from children.finish(pid, clock() + _NOTICE_SECONDS)
        elif text and self._streams:
            self._streams.drain()
            self._streams.add(0, 2, text)
