"""Prefetched tasks that succeed within moments, at the least cost.

Code runs several times slower just after a task, whose start has emptied the CPU's caches. So what
can be worked out ahead is, for many tasks in a row, and each takes over what the last one left: the
TMPDIR, the pack and the launcher. A task that fails, lasts or leaves anything behind is handed to a
`Run`, which alone knows of limits, signals and cleaning up.
"""

import signal
import time
from collections.abc import Iterable
from itertools import chain, islice

from msgspec import Struct

from headway.agent.messages import Result, Work, clock, ordinal
from headway.agent.supervisor import launcher, spawn
from headway.agent.supervisor.context import Context, Rank
from headway.agent.supervisor.failure import LaunchFailure
from headway.agent.supervisor.launcher import KEPT_SECONDS, HeadStart, Report
from headway.agent.supervisor.meter import Meter
from headway.agent.supervisor.pack import Pack, directory_of, label_of
from headway.agent.supervisor.ranks import is_unnamed, logs_of
from headway.agent.supervisor.run import Host
from headway.model.errors import HeadwayError
from headway.model.jobs import Logs
from headway.protocol.link import Ended, Part

Queued = tuple[Work, dict[str, bytes]]  # with its blobs

_AHEAD = 24  # tasks that are made ready together
_LAUNCHER_SECONDS = 2 * KEPT_SECONDS
_FOR_A_RUN = (LaunchFailure, HeadwayError, ValueError, OverflowError, OSError)  # to report


class _Ready(Struct, gc=False):
    context: Context
    files: dict[str, bytes]
    rank: Rank
    is_unnamed: bool
    logs: Logs
    pack: str  # the directory
    offer: bytes  # for a launcher, if the user is another
    meter: Meter

    def is_for(self, work: Work, now: float) -> bool:
        """Its fields give the time, to the second."""
        return self.context.work is work and self.context.fields["started_at"] == int(now)


class Sprinter:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._ready: dict[Part, _Ready] = {}
        self._is_blocking = False

    def run(self, task: Queued, following: Iterable[Queued]) -> Result | HeadStart | None:
        """The task's result, or how far it has come. None if it has not been started."""
        work, host = task[0], self._host
        ready = self._ready.pop(work.launch.part, None)
        started_at = time.time()
        if not (ready and ready.is_for(work, started_at)):
            ready = self._make_ready(task, following)
        if not ready:
            return None
        context, account = ready.context, ready.context.account
        pack = host.packs.at_hand(ready.pack, account) if ready.pack else None
        if (ready.pack and not pack) or not host.tmpdirs.pass_on(work.tmpdir):
            return None
        try:
            host.files.provide(ready.files, account)
            host.tmpdirs.make(work.tmpdir, account)
        except LaunchFailure:
            return None
        host.pin(work.cpus)
        host.rank_for_killing(first=not context.layout.job_held.memory)
        if pack:
            pack.begin(label_of(work.launch))
        began = clock()
        try:
            report = self._offer(ready, pack) if account.foreign else self._spawn(ready, pack)
        except _FOR_A_RUN as error:
            return HeadStart(began, started_at, context, error=error)
        if not isinstance(report, Report):
            return HeadStart(began, started_at, context, launcher=report)
        if report.code == 0 and report.stays:
            span = pack.finish() if pack else None
            if not (pack and pack.failure) and host.tmpdirs.give_back(work.tmpdir):
                meter = ready.meter
                meter.reaped(launcher.usage_of(report))
                ended = Ended(
                    work.launch.part,
                    exit_code=0,
                    started_at=started_at,
                    ended_at=time.time(),
                    cpu_seconds=meter.cpu_seconds,
                    peak_memory=meter.peak,
                    logs=(("output", pack.path),) if pack else ready.logs,
                    unique=work.launch.unique or "",
                    system_seconds=round(meter.system_seconds, 3),
                    span=span,
                )
                return Result(ended, unsynced=bool(span and span[1]))
        elif report == Report():
            host.tmpdirs.give_back(work.tmpdir)
            return None
        return HeadStart(began, started_at, context, report)

    def pause(self) -> None:
        """Call this before anything else waits for a child or starts one."""
        if self._is_blocking:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGCHLD])
            self._is_blocking = False

    def forget(self) -> None:
        self._ready.clear()

    def _spawn(self, ready: _Ready, pack: Pack | None) -> Report:
        if not self._is_blocking:
            self._host.launchers.dismiss()
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
            self._is_blocking = True
        given = pack.given() if pack else {}
        return launcher.run_briefly(ready.rank, ready.context.work, ready.is_unnamed, given)

    def _offer(self, ready: _Ready, pack: Pack | None) -> Report | launcher.Launcher:
        """Gives the launcher itself if it is slow to answer."""
        terms = launcher.terms_of(ready.context, ready.rank, pack)
        return self._host.launchers.ask(terms, ready.offer, _LAUNCHER_SECONDS)

    def _make_ready(self, task: Queued, following: Iterable[Queued]) -> _Ready | None:
        self._ready.clear()
        for work, blobs in chain([task], islice(following, _AHEAD)):
            try:
                ready = self._prepared(work, blobs)
            except _FOR_A_RUN:
                ready = None  # a `Run` will meet the same, and report it
            if not ready:
                break
            self._ready[work.launch.part] = ready
        return self._ready.pop(task[0].launch.part, None)

    def _prepared(self, work: Work, blobs: dict[str, bytes]) -> _Ready | None:
        host, launch, program = self._host, work.launch, work.launch.program
        setup = host.setup
        if setup.prolog or setup.epilog or program.streams or program.terminal or launch.part[2]:
            return None
        if len(launch.slices) > 1 or ordinal(launch) > 1 or (launch.time or 1) < _LAUNCHER_SECONDS:
            return None
        account = host.account(launch.user)
        context = Context(setup, work, blobs, account, host.files.path)
        if context.parallel or context.needs_cgroup:
            return None
        files, ranks = context.files(), context.ranks()
        if not (ranks and ranks[0].command) or spawn.needs_fork(ranks[0], program):
            return None
        unnamed = is_unnamed(launch)
        offer = launcher.offer_of(ranks[0], work, unnamed) if account.foreign else b""
        logs, pack = logs_of(ranks, program), directory_of(program) if program.pack else ""
        return _Ready(context, files, ranks[0], unnamed, logs, pack, offer, Meter(0, None, 0))
