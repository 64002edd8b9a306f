"""Allocations in a batch system, or plain processes on this host, through PSI/J.

We run PSI/J's status command ourselves. Its own polling declares every job failed when that
command fails, and the jobs in them would then be run a second time.
"""

import contextlib
import os
import subprocess
from collections.abc import Iterator, Sequence
from datetime import timedelta
from pathlib import Path

import psij
import psutil
from psij.executors.batch.batch_scheduler_executor import (
    BatchSchedulerExecutor,
    BatchSchedulerExecutorConfig,
)

from headway.agent import pilot as program
from headway.model.providers import Pilot
from headway.protocol.autoscale import News
from headway.protocol.home import host_name
from headway.providers.backend import Trouble, end_of, last_words

_NEVER = 10**9
_COMMAND_SECONDS = 60


class _Executor:
    def __init__(self, kind: str, directory: str, config: psij.JobExecutorConfig) -> None:
        self._directory = Path(directory)
        config.work_directory = self._directory / "psij"
        self._executor = psij.JobExecutor.get_instance(kind, config=config)

    def _submit(self, pilot: Pilot, briefing: bytes) -> psij.Job:
        terms, (secret, log) = pilot.terms, self._files(pilot)
        with open(os.open(secret, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
            file.write(briefing)
        log.unlink(missing_ok=True)
        executable, *arguments = program.command(pilot.tag)
        resources = psij.ResourceSpecV1(
            node_count=1,
            processes_per_node=1,
            cpu_cores_per_process=terms.cpus,
            gpu_cores_per_process=terms.gpus or None,
            memory=terms.memory or None,
        )
        directives = () if terms.type == "slurm" else terms.options.items()
        attributes = psij.JobAttributes(
            duration=timedelta(seconds=terms.seconds or _NEVER),
            queue_name=terms.queue or None,
            account=terms.account or None,
            custom_attributes={f"{terms.type}.{key}": value for key, value in directives},
        )
        spec = psij.JobSpec(executable, arguments, "/", pilot.tag, stdin_path=secret)
        spec.stderr_path, spec.resources, spec.attributes = log, resources, attributes
        job = psij.Job(spec)
        try:
            with _explained():
                self._executor.submit(job)
        except Trouble:
            secret.unlink()
            raise
        finally:  # the batch system has its own copy
            (self._directory / "psij" / terms.type / f"{job.id}.job").unlink(missing_ok=True)
        return job

    def _files(self, pilot: Pilot) -> tuple[Path, Path]:
        return self._directory / f"{pilot.tag}.secret", self._directory / f"{pilot.node}.log"

    def _last_words(self, pilot: Pilot) -> str:
        secret, log = self._files(pilot)
        secret.unlink(missing_ok=True)
        try:
            return last_words(log.read_bytes())
        except FileNotFoundError:
            return f"{pilot.node} left no log. Its machine must see {self._directory}."


class Batch(_Executor):
    _executor: BatchSchedulerExecutor

    def __init__(self, kind: str, directory: str) -> None:
        config = BatchSchedulerExecutorConfig(initial_queue_polling_delay=_NEVER)
        super().__init__(kind, directory, config)
        self._kind = kind
        self._cancelled: set[str] = set()

    def start(self, pilot: Pilot, briefing: bytes) -> str:
        if self._kind == "slurm":
            # PSI/J's directives quote a value twice, which would spoil a constraint such as a&b.
            given = pilot.terms.options.items()
            options = [f"--{key}={value}".removesuffix("=") for key, value in given]
            options.append("--no-requeue")  # its invitation is good for one run
            self._executor.get_submit_command = (  # type: ignore[method-assign]
                lambda job, submit_file_path: ["sbatch", *options, str(submit_file_path)]
            )
        return str(self._submit(pilot, briefing).native_id)

    def ended(self, pilots: Sequence[Pilot]) -> list[News]:
        executor, ids, found = self._executor, [pilot.id for pilot in pilots], []
        listing, codes = _run(executor.get_status_command(ids)), {}
        if self._kind == "slurm":
            # PSI/J asserts that it knows each reason, of this user's other jobs too.
            rows = {row[0]: row[1] for row in map(str.split, listing.splitlines()) if row[1:]}
            codes = {number: rows[number] for number in ids if number in rows}
            listing = "".join(f"\n{number} {code} NodeDown" for number, code in codes.items())
        with _explained():
            statuses = executor.parse_status_output(0, listing)
        for pilot in pilots:
            if (status := statuses.get(pilot.id)) and not status.final:
                continue
            words, doubtful = self._last_words(pilot), codes.get(pilot.id) == "NF"
            if status and status.state == psij.JobState.CANCELED:
                words = f"Job {pilot.id} was cancelled."
            found.append(end_of(pilot, "Its machine failed." if doubtful else words, doubtful))
            self._cancelled.discard(pilot.id)
            for path in executor.work_directory.glob(f"{pilot.id}.*"):
                path.unlink()
        return found

    def cancel(self, pilot: Pilot) -> None:
        if pilot.id not in self._cancelled:
            _run(self._executor.get_cancel_command(pilot.id))
            self._cancelled.add(pilot.id)


class Local(_Executor):
    """An id is HOST:PID, so that a later daemon finds the process again."""

    def __init__(self, directory: str) -> None:
        super().__init__("local", directory, psij.JobExecutorConfig())

    def start(self, pilot: Pilot, briefing: bytes) -> str:
        return f"{host_name()}:{self._submit(pilot, briefing).native_id}"

    def ended(self, pilots: Sequence[Pilot]) -> list[News]:
        # Of another host's we know only that the loss of its node ends it.
        return [
            end_of(pilot, self._last_words(pilot))
            for pilot in pilots
            if (self._find(pilot) is None if self._is_here(pilot) else pilot.released)
        ]

    def cancel(self, pilot: Pilot) -> None:
        with contextlib.suppress(psutil.Error):
            if launcher := self._find(pilot):
                for child in launcher.children():
                    if child.name() != launcher.name():  # not the subshell that writes its log
                        child.terminate()

    def _is_here(self, pilot: Pilot) -> bool:
        return pilot.id.rpartition(":")[0] == host_name()

    def _find(self, pilot: Pilot) -> psutil.Process | None:
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(int(pilot.id.rpartition(":")[2]))
            # A command line is empty for a moment in exec, and for good in a zombie.
            words = process.cmdline()
            if self._is_here(pilot) and (pilot.tag in words or (not words and process.exe())):
                return process
        return None


def _run(command: list[str]) -> str:
    # Without SQUEUE_ALL, a job in a hidden partition would seem to have ended.
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("SQUEUE_", "SCANCEL_"))}
    with _explained():
        done = subprocess.run(
            command,
            env=environment | {"SQUEUE_ALL": "1"},
            capture_output=True,
            errors="replace",
            timeout=_COMMAND_SECONDS,
        )
    if done.returncode:
        raise Trouble(f"{command[0]} failed: {' '.join(done.stderr.split())[:500]}")
    return done.stdout


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        hint = "Run `headway up` where it is on PATH."
        raise Trouble(f"{error.filename} was not found.", hint) from None
    except Exception as error:  # PSI/J's parsers raise whatever they stumble on
        cause = getattr(error, "message", None) or f"{type(error).__name__}: {error}"
        raise Trouble(" ".join(cause.split())[:500]) from None
