"""A supervisor's descendants. It is a subreaper, so it has children for as long as it has any."""

import contextlib
import os
import resource
from collections.abc import Callable, Generator

from headway.agent import hooks, linux, tree
from headway.agent.messages import clock
from headway.agent.supervisor.spawn import IGNORED_BY_PYTHON

KILL_AGAIN_SECONDS = 0.05

# A stretch of a part's life. It yields the time by which it must be resumed, and is also resumed
# after every event, so it waits in a loop.
Waiting = Generator[float, None, None]


def reap(on_exit: Callable[[int, int, resource.struct_rusage], object]) -> bool:
    """Hand on the pid, exit code (-N for signal N) and usage of each. True if some are left."""
    try:
        while True:
            pid, status, usage = os.wait4(-1, os.WNOHANG)
            if not pid:
                return True
            on_exit(pid, os.waitstatus_to_exitcode(status), usage)
    except ChildProcessError:
        return False


def kill_all() -> None:
    tree.kill(tree.descendants([os.getpid()]))


def finish(
    pid: int, deadline: float, abandon: Callable[[], bool] = lambda: False
) -> Generator[float, None, int | None]:
    """Wait for a helper, then kill what it left. Its exit code, or None if it was cut short."""
    codes: dict[int, int] = {}

    def note(child: int, code: int, usage: resource.struct_rusage) -> None:
        codes[child] = code

    while reap(note) and pid not in codes and clock() < deadline and not abandon():
        yield deadline
    code = codes.get(pid)
    while reap(note):
        kill_all()
        yield clock() + KILL_AGAIN_SECONDS
    return code


def run_hook(
    name: str,
    command: str,
    environment: dict[str, str],
    timeout: float,
    abandon: Callable[[], bool] = lambda: False,
) -> Generator[float, None, str]:
    """Why it failed, or nothing."""
    with contextlib.ExitStack() as stack:
        try:
            output = linux.memory_file()
            stack.callback(os.close, output)
            pid = os.posix_spawn(
                "/bin/sh",
                ["/bin/sh", "-c", command],
                environment,
                file_actions=[(os.POSIX_SPAWN_DUP2, output, 1), (os.POSIX_SPAWN_DUP2, output, 2)],
                setpgroup=0,
                setsigdef=IGNORED_BY_PYTHON,
            )
        except (OSError, ValueError) as error:
            return f"The {name} could not be started: {error}."
        code = yield from finish(pid, clock() + timeout, abandon)
        return hooks.verdict(name, code, output, timeout)
