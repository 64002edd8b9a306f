"""`python -m headway.agent.watchdog HOME NAME`: run an agent, and start it again if it crashes."""

import os
import signal
import sys
import time

from headway.agent import interpreter

REFUSED = 3  # the agent's exit code when trying again would not help
_STOPS = {signal.SIGTERM, signal.SIGINT}
_AWAITED = _STOPS | {signal.SIGCHLD}


def main() -> None:
    command = interpreter.command("headway.agent.__main__", *sys.argv[1:])
    signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED)
    pause = 0.0
    while True:
        began = time.monotonic()
        pid = os.posix_spawn(command[0], command, os.environ, setsigmask=())
        code, stopped = _wait(pid)
        if stopped or code in (0, REFUSED, -signal.SIGTERM):
            sys.exit(REFUSED if code == REFUSED else 0)
        print(f"The agent ended with status {code}; starting it again.", file=sys.stderr)
        crashing = code != -signal.SIGKILL and time.monotonic() - began < 10
        pause = min(10.0, 2 * pause + 0.1) if crashing else 0.0
        if signal.sigtimedwait(_STOPS, pause):
            return


def _wait(pid: int) -> tuple[int, bool]:
    """The agent's exit code, and whether we were told to stop meanwhile."""
    stopped = False
    while True:
        if signal.sigwait(_AWAITED) in _STOPS:
            stopped = True
            os.kill(pid, signal.SIGTERM)
        ended, status = os.waitpid(pid, os.WNOHANG)
        if ended:
            return os.waitstatus_to_exitcode(status), stopped


if __name__ == "__main__":
    main()
