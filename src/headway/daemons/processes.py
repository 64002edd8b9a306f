"""Start and stop the daemons of a home on this host, detached from the terminal."""

import contextlib
import fcntl
import gc
import json
import os
import subprocess
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from headway.agent import interpreter
from headway.model.errors import HeadwayError
from headway.protocol import pidlock
from headway.protocol.files import write_atomically
from headway.protocol.home import Home

START_SECONDS = 300.0  # a controller with a million jobs takes a while
_STOP_SECONDS = 15.0
# What a daemon keeps of its starter's environment, which may well be a job's or hold secrets.
_KEPT = (
    "PATH",
    "HOME",
    "LANG",
    "LC_ALL",
    "TZ",
    "TMPDIR",
    "CUDA_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
    "ZE_AFFINITY_MASK",
    "LD_LIBRARY_PATH",
)


@contextlib.contextmanager
def one_at_a_time(home: Home, shared: bool = False) -> Iterator[None]:
    """Several commands may try to start the same cluster at once."""
    os.umask(0o022)
    os.makedirs(home.path, mode=0o755 if shared else 0o700, exist_ok=True)
    os.makedirs(home.host, exist_ok=True)
    with open(os.open(f"{home.host}/up.lock", os.O_RDWR | os.O_CREAT, 0o600)) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def remembered(home: Home) -> dict[str, Any]:
    try:
        with open(home.options) as file:
            return dict(json.load(file))
    except FileNotFoundError:
        return {}
    except ValueError:
        hint = "Delete it, and give `headway up` its options again."
        raise HeadwayError(f"{home.options} is damaged.", hint, "bad-options") from None


def remember(home: Home, options: dict[str, Any]) -> None:
    write_atomically(home.options, json.dumps(options, indent=2).encode())


def collect_seldom() -> None:
    """A controller's modules and jobs hold no garbage, so it is vain to search them often."""
    gc.set_threshold(20_000, 10, 10)


def kept_environment(prefixes: tuple[str, ...] = ()) -> dict[str, str]:
    return {k: v for k, v in os.environ.items() if k in _KEPT or k.startswith(prefixes)}


class Daemon:
    """One that is being started. It logs to its directory."""

    def __init__(
        self,
        home: Home,
        directory: str,
        module: str,
        *arguments: str,
        also_kept: tuple[str, ...] = (),  # beginnings of further names
        environment: dict[str, str] | None = None,
    ) -> None:
        os.makedirs(directory, exist_ok=True)
        self._directory = directory
        self._log = f"{directory}/log"
        if environment is None:
            environment = kept_environment(also_kept)
        log = os.open(self._log, os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_NOFOLLOW, 0o600)
        self._log_start = os.fstat(log).st_size
        self._process = subprocess.Popen(
            interpreter.command(module, *arguments),
            env=environment | {"HEADWAY_HOME": home.path, "HEADWAY_LOG_FILE": self._log},
            cwd="/",
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        os.close(log)

    def has_exited(self) -> bool:
        return self._process.poll() is not None

    def check(self) -> None:
        """Raise its last words if it has exited, unless a twin has got in ahead of it."""
        if not self.has_exited() or pidlock.holder(self._directory):
            return
        with open(os.open(self._log, os.O_RDONLY | os.O_NOFOLLOW), errors="replace") as file:
            file.seek(self._log_start)
            last = (file.read().strip().splitlines() or ["A daemon exited without a word."])[-1]
        raise HeadwayError(last.removeprefix("headway: "), f"(From {self._log})", "cannot-start")


def wait_until(ready: Callable[[], object], daemons: list[Daemon], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not ready():
        for daemon in daemons:
            daemon.check()
        if time.monotonic() > deadline:
            return False
        time.sleep(0.01)
    return True


def stop(directories: list[str], ask: bool = True) -> None:
    """Ask the daemons to exit, unless that has been done, and wait until they have."""
    import psutil  # it signals no other process that has got the same pid meanwhile

    def is_gone(process: psutil.Process) -> bool:
        with contextlib.suppress(psutil.NoSuchProcess):
            is_zombie = process.status() == psutil.STATUS_ZOMBIE and process.num_threads() == 1
            return is_zombie or not process.is_running()
        return True

    processes = []
    for directory in directories:
        with contextlib.suppress(psutil.NoSuchProcess):
            if pid := pidlock.holder(directory):
                processes.append(psutil.Process(pid))
                if ask:
                    processes[-1].terminate()
    for process in processes:
        if not wait_until(partial(is_gone, process), [], _STOP_SECONDS):
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
            wait_until(partial(is_gone, process), [], _STOP_SECONDS)
