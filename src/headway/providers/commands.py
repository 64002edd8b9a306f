"""Allocations in PBS and LSF, through their own commands.

PSI/J's executors for these two ask for one CPU and no GPU, and cannot tell a job that has ended
from a command that has failed. An allocation counts as over only when the batch system says so.
"""

import json
import re
import shlex
from collections.abc import Sequence
from math import ceil

from headway.agent import pilot as program
from headway.model.providers import Pilot, Terms
from headway.protocol.autoscale import News
from headway.providers.backend import Files, Trouble, end_of, failure, run


class _BatchSystem:
    """What the two have in common. A script goes to the submitting command's input."""

    def __init__(self, directory: str) -> None:
        self._files = Files(directory)
        self._cancelled: set[str] = set()

    def start(self, pilot: Pilot, briefing: bytes) -> str:
        secret, log = self._files.prepare(pilot, briefing)
        streams = f"< {shlex.quote(str(secret))} 2> {shlex.quote(str(log))}"
        script = f"#!/bin/sh\ncd /\nexec {shlex.join(program.command(pilot.tag))} {streams}\n"
        try:
            done = run(self.submitting(pilot.tag, pilot.terms), script)
            if done.returncode or not (found := self.id_in(done.stdout)):
                raise failure(done)
        except Trouble:
            secret.unlink()
            raise
        return found

    def ended(self, pilots: Sequence[Pilot]) -> list[News]:
        over, found = self.over([pilot.id for pilot in pilots]), []
        for pilot in pilots:
            if pilot.id in over:
                words, doubtful = self._files.last_words(pilot), not over[pilot.id]
                found.append(end_of(pilot, "Its machine failed." if doubtful else words, doubtful))
                self._cancelled.discard(pilot.id)
        return found

    def cancel(self, pilot: Pilot) -> None:
        if pilot.id not in self._cancelled:
            done = run([self.CANCEL, pilot.id])
            if done.returncode and pilot.id not in self.over([pilot.id]):
                raise failure(done)
            self._cancelled.add(pilot.id)

    CANCEL: str

    def submitting(self, name: str, terms: Terms) -> list[str]:
        raise NotImplementedError

    def id_in(self, output: str) -> str:
        raise NotImplementedError

    def over(self, ids: list[str]) -> dict[str, bool]:
        """The jobs that have ended, each with whether its processes are surely gone."""
        raise NotImplementedError


def _options(terms: Terms, without: str = "") -> list[str]:
    """As the user has written them; a flag has the value ""."""
    pairs = ((key, str(value)) for key, value in terms.options.items() if key != without)
    return [word for key, value in pairs for word in (f"-{key}", value) if word]


class Pbs(_BatchSystem):
    """PBS Professional and OpenPBS."""

    CANCEL = "qdel"

    def submitting(self, name: str, terms: Terms) -> list[str]:
        chunk = [
            f"select=1:ncpus={terms.cpus}",
            *[f"mem={ceil(terms.memory / 1024)}kb"] * bool(terms.memory),
            *[f"ngpus={terms.gpus}"] * bool(terms.gpus),
            *[str(terms.options.get("select"))] * ("select" in terms.options),
        ]
        # -r n, as its invitation is good for one run
        words = ["qsub", "-N", name, "-r", "n", "-V", "-S", "/bin/sh", "-l", ":".join(chunk)]
        if terms.seconds:
            minutes, seconds = divmod(ceil(terms.seconds), 60)
            words += ["-l", f"walltime={minutes // 60:02}:{minutes % 60:02}:{seconds:02}"]
        words += ["-q", terms.queue] * bool(terms.queue) + ["-A", terms.account] * bool(
            terms.account
        )
        return [*words, "-o", "/dev/null", "-e", "/dev/null", *_options(terms, "select")]

    def id_in(self, output: str) -> str:
        return "".join(re.findall(r"(?m)^[0-9]+\.\S+$", output)[-1:])

    def over(self, ids: list[str]) -> dict[str, bool]:
        """`qstat -x` would be plainer, but fails on a server that keeps no history."""
        done = run(["qstat", "-f", *ids])
        gone = re.findall(r"Unknown Job Id(?: Error)? (\S+)|(\S+) Job has finished", done.stderr)
        states = dict(re.findall(r"(?ms)^Job Id: (\S+).*?^\s+job_state = (\w)", done.stdout))
        states |= dict.fromkeys(map("".join, gone), "F")
        if done.returncode and not gone:
            raise failure(done)
        # A server may spell its own name in the id otherwise than qsub did.
        ended = {each.partition(".")[0] for each, state in states.items() if state in "FC"}
        return {each: True for each in ids if each.partition(".")[0] in ended}


class Lsf(_BatchSystem):
    """IBM Spectrum LSF 10.1."""

    CANCEL = "bkill"

    def submitting(self, name: str, terms: Terms) -> list[str]:
        # -rn, as its invitation is good for one run
        words = ["bsub", "-J", name, "-rn", "-n", str(terms.cpus), "-R", "span[hosts=1]"]
        if terms.memory:
            memory = f"{ceil(terms.memory / 2**20)}MB"
            words += ["-R", f"rusage[mem={memory}/host]", "-M", memory]
        if terms.gpus:
            words += ["-gpu", f"num={terms.gpus}:j_exclusive=yes"]
        if terms.seconds:
            words += ["-W", str(ceil(terms.seconds / 60))]
        words += ["-q", terms.queue] * bool(terms.queue) + ["-P", terms.account] * bool(
            terms.account
        )
        return [*words, "-o", "/dev/null", "-e", "/dev/null", *_options(terms)]

    def id_in(self, output: str) -> str:
        return "".join(re.findall(r"Job <([0-9]+)> is submitted", output)[-1:])

    def over(self, ids: list[str]) -> dict[str, bool]:
        done = run(["bjobs", "-o", "jobid stat", "-json", *ids])
        try:
            records = json.loads(done.stdout)["RECORDS"]
        except (ValueError, KeyError):
            raise failure(done) from None
        # ZOMBI is a job that was killed while its host could not be reached.
        return {
            each["JOBID"]: each.get("STAT") != "ZOMBI"
            for each in records
            if each.get("STAT") in ("DONE", "EXIT", "ZOMBI")
            or each.get("ERROR", "").endswith("is not found")
        }
