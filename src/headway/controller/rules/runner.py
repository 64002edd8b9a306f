"""Run the rule in other processes, from threads, so that it cannot hold the controller up."""

import contextlib
import logging
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from multiprocessing import Pipe
from typing import Any

import msgspec

from headway.model.config import RulesConfig
from headway.model.text import printable
from headway.model.units import format_duration

log = logging.getLogger(__name__)

_WORKERS = 4  # so that a rule which hangs on one user's jobs still answers for others'
_LOADING_SECONDS = 20.0
_REQUEST_SECONDS = 60.0  # for all the jobs of a request, its wait for a worker included


class Verdict(msgspec.Struct):
    changes: dict[str, Any] = {}
    note: str = ""
    refusal: str = ""
    fault: str = ""  # the rule is broken; this completes "The rule ..."


class _Worker:
    def __init__(self, config: RulesConfig, version: object) -> None:
        self.version, self._seconds = version, float(config.timeout)
        self._channel, theirs = Pipe()
        with theirs:
            arguments = config.file, str(theirs.fileno()), str(self._seconds)
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-B", "-m", "headway.controller.rules.worker", *arguments],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
                cwd="/",
                stdin=subprocess.DEVNULL,
                stdout=sys.__stderr__,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        self.is_alive = True

    def load(self) -> str:
        """The fault, if the file could not be loaded."""
        if fault := self._answer(_LOADING_SECONDS).fault:
            self.close()
        return fault

    def judge(self, job: bytes) -> Verdict:
        with contextlib.suppress(OSError):  # the answer says that it has died
            self._channel.send_bytes(job)
        return self._answer(self._seconds)

    def _answer(self, seconds: float) -> Verdict:
        try:
            if self._channel.poll(seconds):
                return msgspec.json.decode(self._channel.recv_bytes(1 << 20), type=Verdict)
            fault = f"did not answer within {format_duration(seconds)}"
        except (EOFError, OSError, msgspec.DecodeError):
            fault = "ended its process without an answer"
        self.close()
        return Verdict(fault=fault)

    def close(self) -> None:
        if self.is_alive:
            self.is_alive = False
            os.killpg(self._process.pid, signal.SIGKILL)  # not reaped yet, so the id is still its
            self._process.wait()
            self._channel.close()


class RuleRunner:
    """Starts nothing until there is a job to judge. A changed file is loaded again."""

    def __init__(self) -> None:
        self.wake: Callable[[], object] = lambda: None  # called from a thread, with each answer
        self._threads: ThreadPoolExecutor | None = None
        self._idle: list[_Worker] = []

    def judge(self, config: RulesConfig, jobs: Iterable[bytes]) -> Future[dict[bytes, Verdict]]:
        self._threads = self._threads or ThreadPoolExecutor(_WORKERS)
        deadline = time.monotonic() + _REQUEST_SECONDS
        future = self._threads.submit(self._judge, config, list(dict.fromkeys(jobs)), deadline)
        future.add_done_callback(lambda _: self.wake())
        return future

    def _judge(
        self, config: RulesConfig, jobs: list[bytes], deadline: float
    ) -> dict[bytes, Verdict]:
        """After a fault the remaining jobs get that too, and do not each wait for it."""
        verdicts: dict[bytes, Verdict] = {}
        worker, fault = self._worker(config)
        for job in jobs:
            if not fault and time.monotonic() > deadline:
                fault = f"has not got through this request in {format_duration(_REQUEST_SECONDS)}"
            verdicts[job] = worker.judge(job) if worker and not fault else Verdict(fault=fault)
            fault = verdicts[job].fault
        if fault and log.hasHandlers():  # a command that tries the rule has its own words
            log.error("The submit rule %s %s", config.file, printable(fault[:1000]))
        if worker and worker.is_alive:
            self._idle.append(worker)
        return verdicts

    def _worker(self, config: RulesConfig) -> tuple[_Worker | None, str]:
        try:
            found = os.stat(config.file)
            version = config, found.st_ino, found.st_mtime_ns, found.st_size
            with contextlib.suppress(IndexError):
                while (idle := self._idle.pop()).version != version:
                    idle.close()
                return idle, ""
            worker = _Worker(config, version)
        except OSError as error:
            return None, f"cannot be loaded: {error.strerror}"
        return worker, worker.load()

    def close(self) -> None:
        self.wake = lambda: None
        if self._threads:
            self._threads.shutdown(cancel_futures=True)
        while self._idle:
            self._idle.pop().close()
