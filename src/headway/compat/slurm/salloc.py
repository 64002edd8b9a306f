"""salloc: hold nodes while a command runs here."""

from __future__ import annotations

import os
import pwd
import signal
import subprocess
import threading
import time

from headway.compat import inheritance
from headway.compat.entry import connect
from headway.compat.options import Given, Table
from headway.compat.slurm import command, values
from headway.compat.slurm.command import Failure, say
from headway.compat.slurm.requests import (
    components,
    distribution,
    job_options,
    spellings,
    submitting,
)
from headway.compat.slurm.requests.allocation import Allocation
from headway.model import hostlist

TABLE = Table(
    "salloc",
    "[OPTIONS...] [ : [OPTIONS...]] [command [args...]]",
    job_options.for_salloc(),
    sections=job_options.SECTIONS,
)
complain = command.with_exit_codes(
    command.complainer("salloc", "salloc: error: Job submit/allocate failed: ", 255)
)

_VARIABLES = {"SLURM_CLUSTERS": "--clusters", "SLURM_HINT": "--hint"} | job_options.variables(
    "SALLOC_",
    f"{job_options.OF_ANY_JOB} immediate kill-command=KILL_CMD bell no-bell wait-all-nodes",
)


def main(argv: list[str]) -> int:
    given = command.parse(TABLE, argv, _VARIABLES, mixed=False)
    given, *others = (spellings.plain(each) for each in components.parsed(TABLE, given))
    submitting.tell_options(TABLE, given)
    distribution.method(given)  # steps act on it, but a mistake should show now
    stop_signal = _stop_signal(given)
    name = "no-shell" if "no-shell" in given else "interactive"
    allocation = Allocation(TABLE, given, connect("salloc"), name, others)
    asked_at = time.monotonic()
    with allocation.held() as view:
        allocation.tell(f"Granted job allocation {allocation.id}")
        if given.get("wait-all-nodes") == "1" or "verbose" in given:
            allocation.tell(f"Nodes {hostlist.fold(view['nodes'])} are ready for job")
        bell = given.last_of("bell", "no-bell")
        if (bell == "bell" or (not bell and time.monotonic() - asked_at > 10)) and os.isatty(1):
            print("\a", end="", flush=True)
        if "no-shell" in given:
            return 0
        variables = inheritance.inherited() | allocation.variables(view)
        own = f"{os.environ['HEADWAY_HOME']}/bin"
        if (path := variables.get("PATH", os.defpath)).partition(":")[0] != own:
            variables["PATH"] = f"{own}:{path}"  # or its srun could be that of another Slurm
        try:
            allocation.exit_code = _run(given, variables, allocation, stop_signal)
        finally:
            if not allocation.revoked:
                allocation.tell(f"Relinquishing job allocation {allocation.id}")
    return allocation.exit_code


def _stop_signal(given: Given) -> int | None:
    """By default the command runs on, as it may be somebody's shell."""
    if "kill-command" not in given:
        return None
    if not (number := values.signal_number(given["kill-command"] or "TERM")):
        raise values.invalid("--kill-command", given["kill-command"], "Name a signal.")
    return number


def _run(
    given: Given, variables: dict[str, str], allocation: Allocation, stop_signal: int | None
) -> int:
    words = given.operands or [os.environ.get("SHELL") or pwd.getpwuid(os.getuid()).pw_shell]
    try:
        child = subprocess.Popen(
            words, env=variables, cwd=given.get("chdir") or None, close_fds=False
        )
    except OSError as error:
        raise Failure(f'Unable to find command "{words[0]}": {error.strerror}') from None
    for number in (signal.SIGINT, signal.SIGQUIT):  # a terminal sends those to the command too
        signal.signal(number, signal.SIG_IGN)
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(number, lambda received, frame: child.send_signal(received))
    threading.Thread(target=_watch, args=(allocation, child, stop_signal), daemon=True).start()
    code = child.wait()
    return 1 if code < 0 else code


def _watch(allocation: Allocation, child: subprocess.Popen[bytes], stop_signal: int | None) -> None:
    view = allocation.wait("ended")
    while view["state"] in ("running", "suspended"):
        view = allocation.wait("ended")
    if child.returncode is not None:
        return
    allocation.revoked = True
    if view["state"] == "timeout":
        fact = "has exceeded its time limit and its allocation has been revoked"
        say(f"salloc: Job {view['id']} {fact}.")
    else:
        say(f"salloc: Job allocation {view['id']} has been revoked.")
    if stop_signal:
        child.send_signal(stop_signal)
