"""Black-box cases for Slurm's commands, on idle nodes n1 and n2 of 4 CPUs and 8000 MB.

`make test-slurm` runs them on a real Slurm instead. Cases that ask for `site` are then skipped.
"""

import os
import re
import subprocess
import time
from pathlib import Path

import pytest

from tests.compat.slurm import real

PATIENCE = 60  # seconds; only a failing case waits this long
FINAL_STATES = {"COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "NODE_FAIL", "OUT_OF_MEMORY"}
OPTION_PREFIXES = (
    "SBATCH_",
    "SRUN_",
    "SALLOC_",
    "SQUEUE_",
    "SINFO_",
    "SACCT_",
    "SCANCEL_",
    "SLURM_",
)


class Cluster:
    """Runs commands in an empty directory and remembers the jobs it submitted."""

    # Shell text that blocks until open_gate() is called, for two minutes at most.
    GATE = "for i in $(seq 1200); do [ -e gate ] && break; sleep 0.1; done"

    def __init__(self, directory):
        self.dir = Path(directory).resolve()
        self.submitted = []
        self.env = {k: v for k, v in os.environ.items() if not k.startswith(OPTION_PREFIXES)}
        self.env["PWD"] = str(self.dir)

    def run(self, *argv, env=None, stdin=""):
        """Run a command and return the finished process, whatever its exit code."""
        done = subprocess.run(
            [str(word) for word in argv],
            cwd=self.dir,
            env={**self.env, **(env or {})},
            input=stdin,
            capture_output=True,
            text=True,
            timeout=2 * PATIENCE,
        )
        if argv[0] == "sbatch":
            self.submitted += re.findall(r"^(?:Submitted batch job )?(\d+)", done.stdout, re.M)
        return done

    def out(self, *argv, **how):
        """Standard output of a command that must succeed."""
        done = self.run(*argv, **how)
        assert done.returncode == 0, f"{argv} exited {done.returncode}: {done.stderr}"
        return done.stdout

    def lines(self, *argv, **how):
        return self.out(*argv, **how).splitlines()

    def script(self, *lines, name="job.sh"):
        """Write a bash script, not executable, and return its name."""
        (self.dir / name).write_text("\n".join(["#!/bin/bash", *lines, ""]))
        return name

    def submit(self, *args, **how):
        return self.out("sbatch", "--parsable", *args, **how).strip().split(";")[0]

    def held(self, *args, **how):
        """Submit a held job that does nothing."""
        return self.submit("--hold", *args, "--wrap", "true", **how)

    def running(self, *args, before="true", after="true"):
        """Start a job that blocks at the gate, and return once `before` has run in it."""
        body = f"{before}\ntouch started.$SLURM_JOB_ID\n{self.GATE}\n{after}"
        job = self.submit(*args, "--wrap", body)
        self.until(lambda: self.exists(f"started.{job}"))
        return job

    def open_gate(self):
        (self.dir / "gate").touch()

    def finish(self, *args, **how):
        """Submit a job, wait until it has left the queue and return its id."""
        job = self.submit(*args, **how)
        self.wait(job)
        return job

    def output_of(self, *args, **how):
        """Run a job and return the lines of its default output file."""
        return self.read(f"slurm-{self.finish(*args, **how)}.out").splitlines()

    def rejected(self, *args):
        """Standard error of a submission that must be refused."""
        done = self.run("sbatch", *args)
        assert done.returncode != 0 and done.stdout == "", done
        return done.stderr

    def wait(self, *jobs):
        self.until(lambda: set(jobs).isdisjoint(self.out("squeue", "-h", "-o", "%F").split()))

    def queue(self, job, layout):
        return self.out("squeue", "-h", "-t", "all", "-j", job, "-o", layout).strip()

    def show(self, job):
        """The Key=Value pairs of `scontrol show job`; values end at the first blank."""
        return dict(
            re.findall(r"(?:^|\s)([A-Za-z][\w/:]*)=(\S*)", self.out("scontrol", "show", "job", job))
        )

    def account(self, job, fields, *args, rows=1):
        """Rows of sacct, once there are at least `rows` and all are final.

        Accounting may lag, and a very short job may at first be named "allocation".
        """

        def settled():
            found = self.lines("sacct", "-nP", "-j", job, *args, "-o", f"State,JobName,{fields}")
            split = [line.split("|", 2) for line in found]
            final = all(
                state.split(" ")[0] in FINAL_STATES and name != "allocation"
                for state, name, _ in split
            )
            return [rest for _, _, rest in split] if final and len(split) >= rows else None

        return self.until(settled)

    def read(self, name):
        return (self.dir / name).read_text()

    def exists(self, name):
        return (self.dir / name).exists()

    def names(self, pattern):
        return sorted(path.name for path in self.dir.glob(pattern))

    @staticmethod
    def until(probe, patience=PATIENCE):
        """Poll until `probe` returns something true, and return that."""
        deadline = time.monotonic() + patience
        while not (result := probe()):
            assert time.monotonic() < deadline, f"still waiting after {patience} s"
            time.sleep(0.2)
        return result

    def eventually(self, probe, expected, patience=PATIENCE):
        """Poll until `probe` returns `expected`; a failure shows the last value."""
        deadline = time.monotonic() + patience
        while (seen := probe()) != expected and time.monotonic() < deadline:
            time.sleep(0.2)
        assert seen == expected


def pytest_collection_modifyitems(items):
    for item in items:
        if {"site", "own_site", "new_site"} & set(item.fixturenames) and real.IN_USE:
            item.add_marker(real.only_headway)


@pytest.fixture(scope="session")
def _real_slurm():
    with real.slurm(2, 16800) as variables:
        yield variables


@pytest.fixture
def cluster(request, tmp_path):
    """A Cluster in an empty directory; its jobs are cancelled after the case."""
    if not real.IN_USE:
        request.getfixturevalue("on_path")
    handle = Cluster(tmp_path)
    if real.IN_USE:
        handle.env |= request.getfixturevalue("_real_slurm")
    yield handle
    if handle.submitted:
        handle.run("scancel", *handle.submitted)
        handle.open_gate()
        handle.wait(*handle.submitted)
