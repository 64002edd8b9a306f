"""The lean parent that supervisors and errands are forked from. It never sees a job's data.

It outlives the agent for as long as it has children, and is a subreaper: if a supervisor is killed,
the job's processes fall to it, and it kills them. It holds each supervisor's listening socket until
then, so an agent that finds nobody listening knows that they are gone.
"""

import contextlib
import gc
import math
import os
import resource
import signal
import socket
import sys

from headway.agent import linux, tree
from headway.agent.messages import ERRAND
from headway.agent.supervisor import children, spawn
from headway.agent.supervisor.poller import Poller
from headway.agent.supervisor.serve import Supervisor
from headway.agent.supervisors import errands


class ForkServer:
    """Forks a child for each request of the agent's, and kills what a dead one leaves."""

    def __init__(self, requests: socket.socket, open_files: int) -> None:
        self._requests: socket.socket | None = requests
        self._open_files = open_files
        self._poller = Poller()
        self._poller.add_reader(requests.fileno(), self._read)
        self._children: dict[int, int | None] = {}  # by pid, the listener that we hold
        self._of_killed: list[int] = []  # listeners of killed supervisors

    def serve(self) -> None:
        while self._requests or self._children or self._of_killed:
            self._poller.wait(children.KILL_AGAIN_SECONDS if self._of_killed else math.inf)
            children.reap(self._exited)
            if not self._of_killed:
                continue
            if orphans := tree.descendants([os.getpid()], spare=self._children):
                tree.kill(orphans)
            else:
                while self._of_killed:
                    os.close(self._of_killed.pop())

    def _exited(self, pid: int, code: int, usage: resource.struct_rusage) -> None:
        if (listener := self._children.pop(pid, None)) is None:
            return
        if code:
            self._of_killed.append(listener)
        else:
            os.close(listener)

    def _read(self) -> None:
        assert self._requests
        request, descriptors, _, _ = socket.recv_fds(self._requests, 8192, 1)
        if not request:
            self._poller.remove_reader(self._requests.fileno())
            self._requests = None
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
            try:
                pid = os.fork()
            except OSError:
                os.close(descriptor)  # the agent sees a supervisor that never greeted it
                continue
            if not pid:
                self._run_child(request, descriptor)
            self._children[pid] = None if request == ERRAND else descriptor
            if request == ERRAND:
                os.close(descriptor)

    def _run_child(self, request: bytes, descriptor: int) -> None:
        code = 1
        try:
            signal.set_wakeup_fd(-1)
            os.setsid()
            spawn.close_all_but(descriptor)
            hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
            connection = socket.socket(fileno=descriptor)
            resource.setrlimit(resource.RLIMIT_NOFILE, (min(self._open_files, hard), hard))
            if request == ERRAND:
                with contextlib.suppress(ConnectionError):
                    errands.serve(connection)
            else:
                Supervisor(os.fsdecode(request), connection).serve()
            code = 0
        except Exception as error:
            sys.excepthook(type(error), error, error.__traceback__)
        finally:
            os._exit(code)


def main() -> None:
    """The arguments are the descriptor of the agent's requests, and the jobs' limit on files."""
    descriptor, open_files = map(int, sys.argv[1:])
    # Jobs must not inherit what `nohup` or a shell's `&` did to the agent.
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
        if number not in spawn.IGNORED_BY_PYTHON:
            signal.signal(number, signal.SIG_DFL)
    os.umask(0o022)
    linux.adopt_orphans()
    gc.freeze()  # or each child's first collection would copy every page
    ForkServer(socket.socket(fileno=descriptor), open_files).serve()
