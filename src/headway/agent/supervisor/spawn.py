"""Start a job's processes, and do other things with its user's rights.

There are two ways. `spawn_directly` uses posix_spawn, and is for the plain case: one process of the
supervisor's own user, with ordinary files. Everything else goes through `Forker`, where a child
becomes the user, and may block on a FIFO without holding the supervisor up.
"""

import contextlib
import errno
import fcntl
import os
import resource
import signal
import stat
import termios
from collections.abc import Callable
from typing import NoReturn

from headway.agent import linux, names
from headway.agent.cgroups import Group
from headway.agent.messages import Work, ordinal
from headway.agent.supervisor.accounts import Account
from headway.agent.supervisor.context import PMI_DESCRIPTOR, Rank
from headway.agent.supervisor.failure import LaunchFailure, NodeFault
from headway.model import limits, templates
from headway.model.jobs import Program
from headway.model.text import printable, restored

IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)
_APPEND = os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NOCTTY
_COMPLAINTS = PMI_DESCRIPTOR + 1
_OWN_FILES = ("/dev/std", "/dev/fd/", "/proc/")  # these mean something else in a supervisor

Descriptors = dict[int, int]  # ours, by the number that each gets in the child
Created = dict[str, int]  # descriptors of new files, by path
Claim = Callable[[Created], list[Rank]]  # settles the names of the output files: `Ranks.claim`


def close_all_but(*kept: int) -> None:
    """Apart from the three standard ones."""
    low = 3
    for descriptor in sorted(kept):
        if descriptor >= low:  # an upper bound of 0 would wrap around, and close them all
            os.closerange(low, descriptor)
            low = descriptor + 1
    os.closerange(low, resource.getrlimit(resource.RLIMIT_NOFILE)[1])


def restore_signals() -> None:
    for number in IGNORED_BY_PYTHON:
        signal.signal(number, signal.SIG_DFL)


def _failure(
    action: str, path: str, error: OSError | ValueError, code: int = 1, stage: str = ""
) -> LaunchFailure:
    cause = error.strerror if isinstance(error, OSError) else str(error)
    return LaunchFailure(f"Cannot {action} {printable(path[:1000])}: {cause}.", code, stage)


def enter(program: Program) -> None:
    os.umask(program.umask)
    try:
        os.chdir(restored(program.directory))
    except (OSError, ValueError) as error:
        raise _failure("enter the directory", program.directory, error, stage="directory") from None


def open_output(path: str, flags: int = 0) -> int:
    path = restored(path)
    try:
        try:
            return os.open(path, _APPEND | flags, 0o666)
        except FileNotFoundError:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            return os.open(path, _APPEND | flags, 0o666)
    except (OSError, ValueError) as error:
        if isinstance(error, OSError) and error.errno == errno.ENXIO and flags & os.O_NONBLOCK:
            raise BlockingIOError from None  # a FIFO that nobody reads yet
        raise _failure("open the output file", path, error, stage="stream") from None


def _open_afresh(path: str, template: str, work: Work, flags: int = 0) -> int:
    """Open for appending, and empty the file first unless that could lose somebody's output."""
    launch = work.launch
    if launch.program.append or ordinal(launch) > 1:
        return open_output(path, flags)
    when = templates.emptied(template, launch.array_id is not None, bool(launch.part[2]))
    if when != "if-older":
        return open_output(path, flags | (os.O_TRUNC if when == "always" else 0))
    descriptor = open_output(path, flags)
    with contextlib.suppress(OSError):
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if os.fstat(descriptor).st_mtime < work.job_began_at - 0.02:  # file times are coarse
            os.ftruncate(descriptor, 0)
    with contextlib.suppress(OSError):
        fcntl.flock(descriptor, fcntl.LOCK_UN)
    return descriptor


def names_unique(program: Program) -> bool:
    return "unique" in templates.fields_of(program.output + program.error)


def create_anew(rank: Rank, program: Program, created: Created) -> bool:
    """Create the files whose paths have {unique}. If any exists, create none and return False."""
    for _, path, template in _outputs(rank, program):
        if "unique" in templates.fields_of(template):
            try:
                created[path] = open_output(path, os.O_EXCL)
            except LaunchFailure:
                if not os.path.lexists(restored(path)):
                    raise
                for each in list(created):
                    os.close(created.pop(each))
                    os.unlink(restored(each))
                return False
    return True


def find_program(name: str, environment: dict[bytes, bytes]) -> bytes:
    """Search the job's PATH as a shell would, from the job's directory."""
    program, refused = os.fsencode(name), None
    if b"/" in program:
        return program
    for directory in environment.get(b"PATH", b"").split(b":") if program else ():
        candidate = (directory or b".") + b"/" + program
        with contextlib.suppress(OSError, ValueError):
            if stat.S_ISREG(os.stat(candidate).st_mode):
                if os.access(candidate, os.X_OK):
                    return candidate
                refused = refused or candidate
    if refused:
        return refused
    raise LaunchFailure(
        f"Cannot run {printable(name[:1000])}: there is no such program on PATH.", 127
    )


def _cannot_run(path: bytes, error: OSError | ValueError) -> LaunchFailure:
    number, name = getattr(error, "errno", None), os.fsdecode(path)
    if number == errno.ENOENT and os.path.exists(path):
        return _failure(
            "run", name, ValueError("its interpreter (see its #! line) is missing"), 126
        )
    if number == errno.ENOEXEC:
        return _failure("run", name, ValueError("it is no program, and has no #! line"), 126)
    if number in (errno.EAGAIN, errno.ENOMEM):
        return NodeFault(f"The node cannot start a process: {os.strerror(number)}.")  # all see it
    return _failure("run", name, error, 127 if number in (errno.ENOENT, errno.ENOTDIR) else 126)


def _complain(descriptor: int, failure: LaunchFailure) -> None:
    with contextlib.suppress(OSError):
        os.write(descriptor, f"headway: {failure.message}\n".encode(errors="replace"))


def _outputs(rank: Rank, program: Program) -> list[tuple[int, str, str]]:
    """Descriptor, path and template. Errors come first, so that they can tell of the other."""
    outputs = [(2, rank.error, program.error)] if rank.error else []
    if rank.output and rank.output != rank.error:
        outputs.append((1, rank.output, program.output))
    return outputs


def _merge(descriptors: Descriptors, rank: Rank) -> None:
    if rank.output and rank.output == rank.error:
        descriptors[1] = descriptors[2]
    elif 1 in descriptors:
        descriptors.setdefault(2, descriptors[1])


def needs_fork(rank: Rank, program: Program) -> bool:
    if rank.pid_variable or rank.domains or program.image:
        return True
    if program.limits and _changed_limits(program):
        return True
    # Opening a file could block.
    return bool(rank.input) or any(p.startswith(_OWN_FILES) for p in (rank.output, rank.error))


def spawn_directly(rank: Rank, work: Work, given: Descriptors, claim: Claim) -> int | None:
    """The new pid, or None if it needs a fork after all. Descriptors not given are /dev/null."""
    program, descriptors, opened = work.launch.program, given.copy(), []
    created: Created = {}
    try:
        enter(program)
        (rank,) = claim(created)
        for number, path, template in _outputs(rank, program):
            if path in created:
                descriptors[number] = created[path]
                continue
            descriptors[number] = _open_afresh(path, template, work, os.O_NONBLOCK)
            opened.append(descriptors[number])
            fcntl.fcntl(descriptors[number], fcntl.F_SETFL, os.O_APPEND)
        _merge(descriptors, rank)
        descriptors.setdefault(2, 0)
        executable = find_program(rank.command[0], rank.environment)
        try:
            return os.posix_spawn(
                executable,
                rank.command,
                rank.environment,
                file_actions=[
                    (os.POSIX_SPAWN_DUP2, fd, to) for to, fd in _errors_first(descriptors)
                ],
                setpgroup=0,
                setsigmask=(),
                setsigdef=IGNORED_BY_PYTHON,
            )
        except (OSError, ValueError) as error:
            raise _cannot_run(executable, error) from None
    except BlockingIOError:
        return None
    except LaunchFailure as failure:
        _complain(descriptors.get(2, 0), failure)
        raise
    finally:
        os.umask(0o022)
        os.chdir("/")
        for descriptor in (*opened, *created.values()):
            os.close(descriptor)


def _errors_first(descriptors: Descriptors) -> list[tuple[int, int]]:
    """Since errors may be a copy of our descriptor 0, which is /dev/null until it is replaced."""
    return sorted(descriptors.items(), reverse=True)


def prepare(claim: Claim, work: Work) -> None:
    """As the user, before any rank starts anywhere: create or empty the files that they share."""
    program, seen = work.launch.program, set()
    enter(program)
    for rank in claim({}):
        for _, path, template in _outputs(rank, program):
            # Opening and closing a FIFO would tell its reader that the output has ended.
            name = restored(path)
            if path not in seen and (os.path.isfile(name) or not os.path.exists(name)):
                os.close(_open_afresh(path, template, work))
            seen.add(path)


def execute(
    rank: Rank, work: Work, given: Descriptors, claim: Claim | None, contain: Callable[[Rank], Rank]
) -> NoReturn:
    """In a child that is the user by now, and has the `given` descriptors in place.

    Without a `claim`, its files have been prepared.
    """
    program = work.launch.program
    if 0 in given and os.isatty(0):
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)
    enter(program)
    if claim:
        (rank,) = claim({})
    descriptors: Descriptors = {number: number for number in (1, 2) if number in given}
    for number, path, template in _outputs(rank, program):
        opened = _open_afresh(path, template, work) if claim else open_output(path)
        descriptors[number] = os.dup2(opened, number)
    _merge(descriptors, rank)
    for number, descriptor in descriptors.items():
        os.dup2(descriptor, number)
    if rank.input:
        try:
            os.dup2(os.open(restored(rank.input), os.O_RDONLY | os.O_NOCTTY), 0)
        except (OSError, ValueError) as error:
            raise _failure("open the input file", rank.input, error, stage="stream") from None
    restore_signals()
    if rank.pid_variable:
        rank.environment[rank.pid_variable.encode()] = b"%d" % os.getpid()
    if rank.domains and program.pinning:
        try:
            linux.take_memory_from(rank.domains, only=program.pinning.memory == "only")
        except OSError as error:
            raise _failure("take memory from", f"NUMA domains {rank.domains}", error) from None
    for kind, sides in _changed_limits(program).items():
        resource.setrlimit(kind, sides)
    rank = contain(rank) if program.image else rank
    executable = find_program(rank.command[0], rank.environment)
    try:
        os.execve(executable, rank.command, rank.environment)
    except (OSError, ValueError) as error:
        raise _cannot_run(executable, error) from None


def _changed_limits(program: Program) -> dict[int, tuple[int, int]]:
    """Those that differ from ours. They are never above our hard limits."""
    changed = {}
    for name, soft, hard in program.limits:
        kind = getattr(resource, f"RLIMIT_{name.upper()}")
        present = resource.getrlimit(kind)
        bounds = [each for each in (hard, present[1]) if each is not None and each >= 0]
        unlimited = soft == limits.AMOUNT and not bounds
        wanted = present[1] if unlimited else min([soft, *bounds]), min(bounds, default=present[1])
        if wanted != present:
            changed[kind] = wanted
    return changed


class Forker:
    """Runs functions in children that have become the user, and collects their complaints."""

    def __init__(self, account: Account) -> None:
        self._account = account
        # Many ranks take many descriptors here. They themselves get the limit as it was.
        self._open_files = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (self._open_files[1], self._open_files[1]))
        self._heard, self._said = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self._complaints: dict[int, LaunchFailure] = {}
        self._answer: str | None = None
        self._is_child = False

    def fork(
        self,
        action: Callable[[], object],
        given: Descriptors | None = None,
        cpus: tuple[int, ...] = (),
        group: Group | None = None,
        hosts_file: str = "",
    ) -> int:
        if pid := os.fork():
            return pid
        code, said, self._is_child = 1, self._said, True
        try:
            signal.set_wakeup_fd(-1)
            os.setsid()
            said = self._arrange(given or {})
            resource.setrlimit(resource.RLIMIT_NOFILE, self._open_files)
            pin(cpus)
            if group:
                group.enter()
            if hosts_file:
                with contextlib.suppress(OSError):  # root of a container may not mount
                    linux.cover(names.SYSTEM_FILE, hosts_file)
            self._account.become()
            action()
            code = 0
        except Exception as error:
            known = isinstance(error, LaunchFailure)
            failure = error if known else LaunchFailure(f"Cannot start a process: {error}.")
            assert isinstance(failure, LaunchFailure)
            code = failure.code
            os.write(
                said,
                f"{os.getpid()} {failure.stage} {failure.message[:900]}\0".encode(errors="replace"),
            )
            _complain(2, failure)
        finally:
            os._exit(code)

    def complaint(self, pid: int) -> LaunchFailure | None:
        """Why the child, which has ended, did not get as far as the job's program."""
        self._listen()
        return self._complaints.pop(pid, None)

    def answer(self, text: str) -> None:
        """In a child, leave a word for the parent."""
        if self._is_child:
            os.write(_COMPLAINTS, f"0  {text}\0".encode())

    def answered(self) -> str | None:
        self._listen()
        return self._answer

    def _listen(self) -> None:
        with contextlib.suppress(BlockingIOError):
            for entry in os.read(self._heard, 1 << 16).split(b"\0")[:-1]:
                sender, stage, message = entry.decode(errors="replace").split(" ", 2)
                if sender == "0":
                    self._answer = message
                else:
                    self._complaints[int(sender)] = LaunchFailure(message, stage=stage)

    def close(self) -> None:
        os.close(self._heard)
        os.close(self._said)
        resource.setrlimit(resource.RLIMIT_NOFILE, self._open_files)

    def _arrange(self, given: Descriptors) -> int:
        """Leave the child with nothing of the supervisor's, and say where it may complain."""
        wanted = {2: 0} | given | {_COMPLAINTS: self._said}
        aside = {to: fcntl.fcntl(fd, fcntl.F_DUPFD, _COMPLAINTS + 1) for to, fd in wanted.items()}
        for number, descriptor in aside.items():
            os.dup2(descriptor, number, inheritable=number != _COMPLAINTS)
        close_all_but(*wanted)
        return _COMPLAINTS


def pin(cpus: tuple[int, ...]) -> None:
    if cpus:
        with contextlib.suppress(OSError):  # those CPUs have been taken from the agent meanwhile
            os.sched_setaffinity(0, cpus)
