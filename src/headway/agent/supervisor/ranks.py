"""A part's processes on this node: starting them, signalling them, and how they ended."""

import os
import resource
import signal
from collections.abc import Callable
from functools import partial

from headway.agent import tree
from headway.agent.cgroups import Group
from headway.agent.containers import entering
from headway.agent.messages import clock
from headway.agent.supervisor import children, spawn
from headway.agent.supervisor.context import PMI_DESCRIPTOR, Context, Rank
from headway.agent.supervisor.failure import LaunchFailure
from headway.agent.supervisor.launcher import (
    HeadStart,
    Launcher,
    Launchers,
    Report,
    offer_of,
    terms_of,
    usage_of,
)
from headway.agent.supervisor.meter import Meter
from headway.agent.supervisor.pack import Pack
from headway.agent.supervisor.pmi import Pmi
from headway.agent.supervisor.streams import Streams
from headway.model.jobs import Logs, Program, Span
from headway.model.text import restored
from headway.protocol.link import Launch

_UNCAUGHT = (signal.SIGKILL, signal.SIGSTOP, signal.SIGCONT)
_STOP_ROUNDS = 100
_MOST_LOGGED = 4096  # ranks of one node whose files are reported
_MOST_MEASURED = 2048  # files, whose sizes fit in a pipe
_LOOKING_SECONDS = 10.0


def _size_of(path: str) -> int:
    try:
        return os.stat(restored(path)).st_size
    except (OSError, ValueError):
        return 0


def is_unnamed(launch: Launch) -> bool:
    """Whether the {unique} in its files' paths has yet to be chosen."""
    return launch.unique is None and spawn.names_unique(launch.program)


def logs_of(ranks: list[Rank], program: Program) -> Logs:
    directory = program.directory.rstrip("/") + "/"
    return tuple([(kind, path.removeprefix(directory)) for path, kind in _files(ranks).items()])


def _files(ranks: list[Rank]) -> dict[str, str]:
    """The stream that each is for."""
    found: dict[str, str] = {}
    for rank in ranks[:_MOST_LOGGED]:
        found.setdefault(rank.output, "output")
        found.setdefault(rank.error, "error")
    found.pop("", None)
    return found


class Ranks:
    """The processes that a part starts here, and the first of them to fail."""

    def __init__(
        self, context: Context, group: Group | None, meter: Meter, launchers: Launchers
    ) -> None:
        self.all = context.ranks()
        self.account = context.account
        self.running: dict[int, int] = {}  # ranks by pid
        self.first_failure: tuple[int, int] | None = None  # a rank, and its code or -signal
        self.highest_code = 0
        self.started = False
        self.pack: Pack | None = None
        self.earlier: Span | None = None  # where this attempt's output begins in its first file
        self.starts: tuple[int, ...] = ()  # and in each of its files
        self.complaint: LaunchFailure | None = None  # why that rank never got to its program
        launch = context.work.launch
        self.unique = None if is_unnamed(launch) else launch.unique or ""  # None until it is chosen
        self._context, self._group, self._meter = context, group, meter
        self._forked = False
        self._launchers = launchers
        self._launcher: Launcher | None = None  # while that has the task, it stands for the rank
        self._is_over = False  # the launcher has seen the last of it
        self._held_signals: list[tuple[int, bool]] = []  # until the launcher has let go of it
        self._listener: Streams | None = None  # which is told of each rank's end
        self._forker: spawn.Forker | None = None

    @property
    def forker(self) -> spawn.Forker:
        self._launchers.dismiss()
        self._forker = self._forker or spawn.Forker(self.account)
        return self._forker

    def claim(self, created: spawn.Created) -> list[Rank]:
        """As the user: choose {unique}, by creating files. Gives the ranks, if theirs are known."""
        if self.unique is None and self._context.layout.place == 0:
            program, copy = self._context.work.launch.program, 1
            while not spawn.create_anew(self.all[0], program, created):
                copy += 1
                self.name_outputs(f".{copy}")
            self.unique = self.unique or ""
            if self._forker:
                self._forker.answer(self.unique)
        return [] if self.unique is None else self.all

    def find_earlier_output(self, abandon: Callable[[], bool]) -> children.Waiting:
        """Only the user may look at their path, so a child of theirs does."""
        paths = list(_files(self.all))
        if not paths or self.unique is None:
            return
        forker = spawn.Forker(self.account)
        self._launchers.dismiss()
        try:
            measured = paths[:_MOST_MEASURED]
            pid = forker.fork(lambda: forker.answer(" ".join(str(_size_of(p)) for p in measured)))
            yield from children.finish(pid, clock() + _LOOKING_SECONDS, abandon)
            sizes = (forker.answered() or "").split()
            if sizes and all(size.isdecimal() and len(size) < 19 for size in sizes):
                self.starts = tuple(map(int, sizes[:_MOST_MEASURED]))
                if self.all[0].number == 0 and self.all[0].output:
                    self.earlier = self.starts[0], None
        finally:
            forker.close()

    def name_outputs(self, unique: str) -> None:
        self.unique = self._context.fields["unique"] = unique
        if unique:
            self.all = self._context.ranks()

    def learn_unique(self) -> str | None:
        """A child may have chosen it."""
        if self.unique is None and self._forker and (said := self._forker.answered()) is not None:
            self.name_outputs(said)
        return self.unique

    def logs(self) -> Logs:
        if not self.started or self.learn_unique() is None:
            return ()
        if self.pack:
            return (("output", self.pack.path),)
        return logs_of(self.all, self._context.work.launch.program)

    def take_over(self, task: HeadStart) -> None:
        """In place of `start`."""
        self.started, self._launcher = True, task.launcher
        if task.launcher:
            self.running[task.launcher.pid] = self.all[0].number
        elif task.report:
            self._follow(task.report)
        elif task.error:
            self.unique = self.unique or ""
            raise task.error

    def start(
        self, streams: Streams | None, pmi: Pmi | None, prepared: bool, is_short: bool
    ) -> None:
        """`is_short` says that other tasks have been prefetched to follow it."""
        context = self._context
        work, program = context.work, context.work.launch.program
        if self.all and not self.all[0].command:
            raise LaunchFailure("There is no command to run.", 127)
        self.started = True
        if program.reports_exits:
            self._listener = streams
        plain = not (prepared or program.terminal or self._group)
        if context.account.foreign:
            if plain and self.all and not streams and self._offer(self.all[0], is_short):
                return
            plain = False
        self._launchers.dismiss()
        for rank in self.all:
            forker = None if plain and not spawn.needs_fork(rank, program) else self.forker
            given = streams.connect(rank, program, context.account) if streams else {}
            if self.pack:
                given[1] = given[2] = os.dup(self.pack.sink)
            try:
                if pmi:
                    given[PMI_DESCRIPTOR] = pmi.connect(rank.number)
                pid = None if forker else spawn.spawn_directly(rank, work, given, self.claim)
                self.running[pid or self._fork(rank, given, prepared)] = rank.number
            finally:
                for descriptor in set(given.values()):
                    os.close(descriptor)

    def _offer(self, rank: Rank, is_short: bool) -> bool:
        context, setup = self._context, self._context.setup
        terms = terms_of(context, rank, self.pack)
        is_worth_it = (is_short or self._launchers.has(terms)) and not (
            setup.prolog or setup.epilog
        )
        if not is_worth_it or spawn.needs_fork(rank, context.work.launch.program):
            return False
        launcher = self._launchers.take(terms, self.account, self._given(), setup.hosts_file)
        if not launcher.offer(offer_of(rank, context.work, self.unique is None)):
            self._launchers.give_back(launcher, stays=True)
            return False
        self._launcher, self.running[launcher.pid] = launcher, rank.number
        return True

    def _given(self) -> spawn.Descriptors:
        return self.pack.given() if self.pack else {}

    def _hear(self, launcher: Launcher, report: Report) -> None:
        self._launcher = None
        del self.running[launcher.pid]
        self._launchers.give_back(launcher, report.stays)
        self._follow(report)

    def _follow(self, report: Report) -> None:
        number = self.all[0].number
        if report.pid:
            self.running[report.pid] = number
        elif report.code is not None:
            self._meter.reaped(usage_of(report))
            if report.code:
                self.fail(number, report.code)
        elif report.failure:
            self.complaint = LaunchFailure(*report.failure)
            self.fail(number, self.complaint.code)
        else:
            self.running[self._fork(self.all[0], self._given(), prepared=False)] = number
        if not self._forked:
            self.unique, self._is_over = self.unique or "", report.stays
        for held in () if self._is_over else self._held_signals:
            self.signal(*held)

    def reap(self) -> bool:
        """True while any process is left, be it a rank or a descendant."""
        if (launcher := self._launcher) and (report := launcher.report()):
            self._hear(launcher, report)
        return not self._is_over and children.reap(self._exited)

    def fail(self, rank: int, code: int) -> None:
        self.first_failure = self.first_failure or (rank, code)
        self.highest_code = max(self.highest_code, exit_code(code))

    def signal(self, number: int, only_ranks: bool = False) -> None:
        if self._launcher:
            self._held_signals.append((number, only_ranks))
        if self._launcher or self._is_over:
            return
        if entering.stands_between(self._context.work.launch.runtime) and number not in _UNCAUGHT:
            inside = [] if only_ranks else tree.contained(tree.descendants([os.getpid()]))
            tree.send(inside or self.running, number)  # the runtime would pass it on once more
            return
        sent: set[int] = set()
        # A process may fork before SIGSTOP reaches it, and its child must not run on.
        for _ in range(_STOP_ROUNDS if number == signal.SIGSTOP else 1):
            everyone = () if only_ranks else tree.descendants([os.getpid()])
            pids = dict.fromkeys([*self.running, *(process.pid for process in everyone)])
            if not (fresh := [pid for pid in pids if pid not in sent]):
                return
            tree.send(fresh, number)
            sent.update(fresh)

    def ask_to_stop(self) -> None:
        program = self._context.work.launch.program
        self.signal(program.stop_signal)
        if program.terminal:
            self.signal(signal.SIGHUP)  # an interactive shell ignores SIGTERM
        self.signal(signal.SIGCONT)  # a stopped process could not act on it

    def kill(self) -> None:
        if self._group:
            self._group.kill()
        children.kill_all()

    def as_user(self, action: Callable[[], object]) -> int:
        return self.forker.fork(action)

    def close(self) -> None:
        if self._forker:
            self._forker.close()

    def _fork(self, rank: Rank, given: spawn.Descriptors, prepared: bool) -> int:
        self._forked = True
        action = partial(
            spawn.execute,
            rank,
            self._context.work,
            given,
            None if prepared else self.claim,
            partial(entering.enter, self._context),
        )
        return self.forker.fork(
            action, given, rank.cpus, self._group, self._context.setup.hosts_file
        )

    def _exited(self, pid: int, code: int, usage: resource.struct_rusage) -> None:
        if launcher := self._launcher:  # it may have spoken and gone since we looked
            if report := launcher.report():
                report.stays &= pid != launcher.pid
                self._hear(launcher, report)
            elif pid == launcher.pid:
                self._launcher = None
                self._launchers.give_back(launcher, stays=False)
        self._meter.reaped(usage)
        rank = self.running.pop(pid, None)
        if self._listener and rank is not None:
            self._listener.add(rank, 3, b"%d" % code)
        if rank is not None and code:
            if self._forked and not self.first_failure:
                self.complaint = self.forker.complaint(pid)
            self.fail(rank, code)


def exit_code(code: int) -> int:
    return 128 - code if code < 0 else code
