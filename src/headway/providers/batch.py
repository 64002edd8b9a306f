"""Allocations in Slurm, or plain processes on this host, through PSI/J.

We ask for the jobs' states ourselves. PSI/J's own polling declares every job failed when its
command fails, and the jobs in them would then be run a second time.
"""

import contextlib
from collections.abc import Sequence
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
from headway.providers.backend import Files, Trouble, end_of, explained, failure, run

_NEVER = 10**9
_FINAL = ("BF", "CA", "CD", "DL", "F", "NF", "OOM", "PR", "TO")  # of squeue's codes


class _Executor:
    def __init__(self, kind: str, directory: str, config: psij.JobExecutorConfig) -> None:
        self._directory, self._files = Path(directory), Files(directory)
        config.work_directory = self._directory / "psij"
        self._executor = psij.JobExecutor.get_instance(kind, config=config)

    def _submit(self, pilot: Pilot, briefing: bytes) -> psij.Job:
        terms, (secret, log) = pilot.terms, self._files.prepare(pilot, briefing)
        executable, *arguments = program.command(pilot.tag)
        resources = psij.ResourceSpecV1(
            node_count=1,
            processes_per_node=1,
            cpu_cores_per_process=terms.cpus,
            gpu_cores_per_process=terms.gpus or None,
            memory=terms.memory or None,
        )
        attributes = psij.JobAttributes(
            duration=timedelta(seconds=terms.seconds or _NEVER),
            queue_name=terms.queue or None,
            account=terms.account or None,
        )
        spec = psij.JobSpec(executable, arguments, "/", pilot.tag, stdin_path=secret)
        spec.stderr_path, spec.resources, spec.attributes = log, resources, attributes
        job = psij.Job(spec)
        try:
            with explained():
                self._executor.submit(job)
        except Trouble:
            secret.unlink()
            raise
        finally:  # the batch system has its own copy
            (self._directory / "psij" / terms.type / f"{job.id}.job").unlink(missing_ok=True)
        return job


class Slurm(_Executor):
    """An id is Slurm's, or NUMBER;CLUSTER for a job that was sent to another cluster."""

    _executor: BatchSchedulerExecutor

    def __init__(self, directory: str) -> None:
        config = BatchSchedulerExecutorConfig(initial_queue_polling_delay=_NEVER)
        super().__init__("slurm", directory, config)
        self._cancelled: set[str] = set()

    def start(self, pilot: Pilot, briefing: bytes) -> str:
        # PSI/J's directives quote a value twice, which would spoil a constraint such as a&b.
        options = [
            f"--{key}={value}".removesuffix("=") for key, value in pilot.terms.options.items()
        ]
        options += ["--parsable", "--no-requeue"]  # its invitation is good for one run
        self._executor.get_submit_command = (  # type: ignore[method-assign]
            lambda job, submit_file_path: ["sbatch", *options, str(submit_file_path)]
        )
        return str(self._submit(pilot, briefing).native_id)

    def ended(self, pilots: Sequence[Pilot]) -> list[News]:
        codes: dict[str, str] = {}
        found = []
        for cluster in {pilot.id.partition(";")[2] for pilot in pilots}:
            listing = _run(["squeue", *_on(cluster), "--me", "-h", "-t", "all", "-o", "%i %t"])
            rows = (row for row in map(str.split, listing.splitlines()) if len(row) == 2)
            codes |= {f"{number};{cluster}".rstrip(";"): code for number, code in rows}
        for pilot in pilots:
            if (code := codes.get(pilot.id, "CD")) not in _FINAL:
                continue
            number, words = pilot.id.partition(";")[0], self._files.last_words(pilot)
            words = {"CA": f"Job {number} was cancelled.", "NF": "Its machine failed."}.get(
                code, words
            )
            found.append(end_of(pilot, words, doubtful=code == "NF"))
            self._cancelled.discard(pilot.id)
            for path in self._executor.work_directory.glob(f"{number}.*"):
                path.unlink()
        return found

    def cancel(self, pilot: Pilot) -> None:
        if pilot.id not in self._cancelled:
            number, _, cluster = pilot.id.partition(";")
            _run(["scancel", "--quiet", *_on(cluster), number])
            self._cancelled.add(pilot.id)


def _on(cluster: str) -> list[str]:
    return [f"--clusters={cluster}"] if cluster else []


class Local(_Executor):
    """An id is HOST:PID, so that a later daemon finds the process again."""

    def __init__(self, directory: str) -> None:
        super().__init__("local", directory, psij.JobExecutorConfig())

    def start(self, pilot: Pilot, briefing: bytes) -> str:
        return f"{host_name()}:{self._submit(pilot, briefing).native_id}"

    def ended(self, pilots: Sequence[Pilot]) -> list[News]:
        # Of another host's we know only that the loss of its node ends it.
        return [
            end_of(pilot, self._files.last_words(pilot))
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
    if (done := run(command)).returncode:
        raise failure(done)
    return done.stdout
