"""srun's watch over the tasks of its step: their ends, --wait, Ctrl-C, and what it says of them."""

from __future__ import annotations

import errno
import math
import os
import signal
import threading
import time

from headway.client.attach.attachment import Attachment
from headway.compat.options import Given
from headway.compat.slurm import CANNOT_RUN, values
from headway.compat.slurm.command import say
from headway.compat.slurm.requests import step_shapes
from headway.compat.slurm.requests.allocation import patience_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

    from headway.client.attach.streams import Printer
    from headway.client.wire import Connection
    from headway.compat.slurm.launching.output import Routes
    from headway.protocol.typed.views import JobView, RunView, StepView

_TWICE_SECONDS = 1.0
_HEED_SECONDS = 0.3  # that tasks get to act on Ctrl-C before they are killed


class Tasks(Attachment):
    """An attachment that behaves as Slurm's srun does."""

    def __init__(self, connection: Connection, given: Given, job: JobView, routes: Routes) -> None:
        super().__init__(
            connection,
            label="label" in given,
            relay=True,
            on_waiting=self._wait_for_room,
            on_started=self._begin,
        )
        self._given, self._owner, self._routes = given, job, routes
        self._give_up_at = time.monotonic() + patience_of(given)
        self._patience = values.count(given.get("wait", "0"), "--wait", 0)
        self._has_waited = False
        self._name, self._size = "", 0
        self._codes: dict[int, int] = {}  # by rank; -N for signal N
        ignored = [values.signal_number(each) for each in given.listed("ignore-signals")]
        if None in ignored:
            raise values.invalid("--ignore-signals", given["ignore-signals"], "Name signals.")
        self._ignored = ignored
        self.handled = (*self.handled, signal.SIGQUIT)

    def _wait_for_room(self, view: object) -> None:
        def give_up(*_: object) -> None:
            raise step_shapes.cannot_create(self._owner, "Requested nodes are busy")

        if "immediate" in self._given:
            signal.signal(signal.SIGALRM, give_up)
            signal.setitimer(signal.ITIMER_REAL, max(0.001, self._give_up_at - time.monotonic()))
        elif "quiet" not in self._given:
            self._has_waited = True
            busy = "step creation temporarily disabled, retrying (Requested nodes are busy)"
            say(f"srun: Job {self._owner['id']} {busy}")

    def _begin(self, step: StepView) -> None:
        signal.setitimer(signal.ITIMER_REAL, 0)
        self._name, self._size = f"StepId={self._owner['id']}.{step['step'] - 1}", step["procs"]
        if self._has_waited:
            say(f"srun: Step created for job {self._owner['id']}")
        for node, ranks in _by_node(step) if "verbose" in self._given else ():
            listed = _ranges(ranks) if len(ranks) == 1 else f"[{_ranges(ranks)}]"
            say(f"srun: launching {self._name} on host {node}, {len(ranks)} tasks: {listed}")
            say(f"srun: Node {node}, {len(ranks)} tasks started")
        self._routes.begin(step)

    def _printer(self, view: RunView) -> Printer:
        printer = super()._printer(view)
        printer.route, printer.on_exit = self._routes.descriptor, self._on_exit
        printer.by_line &= "unbuffered" not in self._given or "label" in self._given
        return printer

    def _on_exit(self, rank: int, code: int) -> None:
        if self._patience and not self._codes:
            _after(self._patience, self._end_stragglers)
        is_first_failure = code and not any(self._codes.values()) and not self._cancelled
        self._codes[rank] = code
        ends_others = self._given.get("kill-on-bad-exit", "0") != "0"
        if is_first_failure and ends_others and len(self._codes) < self._size:
            say(f"srun: Terminating {self._name}")

    def _end_stragglers(self) -> None:
        if len(self._codes) < self._size:
            say(f"srun: First task exited {self._patience}s ago")
            self._tell_states()
            say(f"srun: Terminating {self._name}")
            self._kill()

    def _tell_states(self) -> None:
        codes, states = dict(self._codes), dict[str, list[int]]()
        for rank in range(self._size):
            state = "running" if rank not in codes else "exited" + " abnormally" * bool(codes[rank])
            states.setdefault(state, []).append(rank)
        for state, ranks in states.items():
            say(f"srun: {self._name} {_tasks(ranks)}: {state}")

    def _kill(self) -> None:
        self._cancelled = True
        self._aside("stop-step", job=str(self._job), step=self._step, grace=0)

    def _on_signal(self, number: int, frame: object) -> None:
        if number in self._ignored:
            return
        if number in (signal.SIGUSR1, signal.SIGUSR2) or (
            self._cancelled and number == signal.SIGINT
        ):
            super()._on_signal(number, frame)
        elif number == signal.SIGINT:
            self._on_interrupt()
        else:
            say("srun: forcing job termination")
            self._cancel(number)

    def _on_interrupt(self) -> None:
        now, before = time.monotonic(), self._interrupted_at
        ends = "quit-on-interrupt" in self._given or now - before < _TWICE_SECONDS
        self._interrupted_at = -math.inf if ends else now
        if ends or "disable-status" in self._given:
            say(f"srun: sending Ctrl-C to {self._name}")
            self._pass_on(signal.SIGINT)
        else:
            say("srun: interrupt (one more within 1 sec to abort)")
            self._tell_states()
        if ends:
            say("srun: forcing job termination")
            self._cancelled = True
            _after(_HEED_SECONDS, self._kill)

    def report(self, step: StepView) -> int:
        """Say how the tasks ended, and return the exit code."""
        code, message = step["highest_code"], step["message"]
        if step["cause"] == "launch" and code in CANNOT_RUN:
            code = errno.ENOENT if code == 127 else errno.EACCES
            say(f"slurmstepd: error: execve(): {self._given.operands[0]}: {os.strerror(code)}")
        elif step["cause"] == "launch":
            say(f"srun: error: {message}")
        first = f"{step['failed_node'] or step['nodes'][0]}: task {step['failed_rank'] or 0}"
        if step["state"] == "out_of_memory":
            say(f"srun: error: {first}: Out Of Memory")
            return 1
        if step["cause"] not in ("exit", "signal", "launch"):
            say(f"srun: Job step aborted: {message}")
        if step["cause"] == "launch" or not (self._codes and step["ranks_by_node"]):
            if step["signal"] or code:
                say(f"srun: error: {first}: {_ending(-step['signal'] if step['signal'] else code)}")
        else:
            self._tell_ends(step)
        return 0 if step["state"] == "completed" else int(code or step["state"] != "cancelled")

    def _tell_ends(self, step: StepView) -> None:
        for node, ranks in _by_node(step):
            for code in dict.fromkeys(self._codes[rank] for rank in ranks if rank in self._codes):
                tasks = _tasks([rank for rank in ranks if self._codes.get(rank) == code])
                if code or "verbose" in self._given:
                    say(f"srun: {'error: ' * bool(code)}{node}: {tasks}: {_ending(code)}")


def _after(seconds: float, act: Callable[[], None]) -> None:
    timer = threading.Timer(min(seconds, threading.TIMEOUT_MAX), act)
    timer.daemon = True
    timer.start()


def _by_node(step: StepView) -> Iterable[tuple[str, list[int]]]:
    return zip(step["nodes"], step["ranks_by_node"], strict=False)


def _ending(code: int) -> str:
    if code < 0:
        return signal.strsignal(-code) or f"Signal {-code}"
    return f"Exited with exit code {code}" if code else "Completed"


def _ranges(ranks: list[int]) -> str:
    known = set(ranks)
    firsts = (rank for rank in ranks if rank - 1 not in known)
    lasts = (rank for rank in ranks if rank + 1 not in known)
    return ",".join(f"{a}-{b}" if a < b else str(a) for a, b in zip(firsts, lasts, strict=True))


def _tasks(ranks: list[int]) -> str:
    return f"task{'s' * (len(ranks) > 1)} {_ranges(ranks)}"
