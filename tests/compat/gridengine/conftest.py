"""Black-box cases for Grid Engine's commands, on idle nodes n1 and n2 of 4 CPUs and 8000 MB.

With AGAINST_GRID_ENGINE=1 they drive the commands on PATH instead, and those that ask for `site`
are skipped. That cluster needs hosts of 4 slots, a queue `main` that honours a script's #! line,
accounting, and the parallel environments `smp` and `mpi`.
"""

import os
import re
import subprocess
import time
from pathlib import Path

import pytest

PATIENCE = 45  # seconds; only a failing case waits this long


class Grid:
    """Runs commands in an empty directory and remembers the jobs it submitted."""

    # Shell text that blocks until open_gate() is called, for two minutes at most.
    GATE = "for i in $(seq 1200); do [ -e gate ] && break; sleep 0.1; done"

    def __init__(self, directory):
        self.dir = Path(directory).resolve()
        self.submitted = []
        self.env = {**os.environ, "PWD": str(self.dir), "HOME": str(self.dir)}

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
        assert "Traceback" not in done.stderr, done.stderr
        if argv[0] == "qsub":
            self.submitted += re.findall(r"^(?:Your job(?:-array)? )?(\d+)", done.stdout, re.M)
        return done

    def out(self, *argv, **how):
        """Standard output of a command that must succeed."""
        done = self.run(*argv, **how)
        assert done.returncode == 0, f"{argv} exited {done.returncode}: {done.stdout}{done.stderr}"
        return done.stdout

    def lines(self, *argv, **how):
        return self.out(*argv, **how).splitlines()

    def script(self, *lines, name="job.sh", shebang="#!/bin/bash"):
        """Write a script, not executable, and return its name."""
        (self.dir / name).write_text("\n".join([shebang, *lines, ""]))
        return name

    def submit(self, *args, cwd=True, **how):
        """Submit a job, with -cwd unless told otherwise, and return its id without a task range."""
        said = self.lines("qsub", "-terse", *(["-cwd"] if cwd else []), *args, **how)
        return said[-1].split(".")[0]  # warnings may come first, on standard output

    def held(self, *args):
        """Submit a held job that does nothing."""
        return self.submit("-h", *args, self.script("true"))

    def running(self, *args):
        """Start a job that blocks at the gate, and return once it runs and qstat says so."""
        job = self.submit(*args, self.script("touch started.$JOB_ID", self.GATE))
        self.until(lambda: self.exists(f"started.{job}"))
        self.eventually(lambda: self.states(job), ["r"])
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
        (name,) = self.names(f"*.o{self.finish(*args, **how)}")
        return self.read(name).splitlines()

    def rejected(self, *args):
        """Standard error of a submission that must be refused."""
        done = self.run("qsub", "-cwd", *args)
        assert done.returncode != 0 and done.stdout == "", done
        return done.stderr

    def rows(self, *jobs):
        """The rows of plain qstat for these jobs, each split into words."""
        return [row for row in map(str.split, self.lines("qstat")[2:]) if row[0] in jobs]

    def states(self, job):
        return [row[4] for row in self.rows(job)]

    def wait(self, *jobs):
        self.until(lambda: not self.rows(*jobs))

    def show(self, job):
        """The `key: value` lines of `qstat -j`."""
        return dict(re.findall(r"^(\w[^:\n]*): *(.*?) *$", self.out("qstat", "-j", job), re.M))

    def account(self, job, records=1):
        """The records of `qacct -j` as dictionaries, once there are enough: accounting may lag."""

        def written():
            blocks = re.split(r"^=+\n", self.run("qacct", "-j", job).stdout, flags=re.M)[1:]
            found = [dict(re.findall(r"^(\w+) +(.*?) *$", block, re.M)) for block in blocks]
            return found if len(found) >= records else None

        return self.until(written)

    def hosts(self):
        return self.lines("qconf", "-sel")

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
            time.sleep(0.1)
        return result

    def eventually(self, probe, expected, patience=PATIENCE):
        """Poll until `probe` returns `expected`; a failure shows the last value."""
        deadline = time.monotonic() + patience
        while (seen := probe()) != expected and time.monotonic() < deadline:
            time.sleep(0.1)
        assert seen == expected


@pytest.fixture
def grid(request, tmp_path):
    """A Grid in an empty directory; its jobs are deleted after the case."""
    if "AGAINST_GRID_ENGINE" not in os.environ:
        request.getfixturevalue("on_path")
    elif "site" in request.fixturenames:
        pytest.skip("needs Headway")
    handle = Grid(tmp_path)
    yield handle
    if handle.submitted and (left := {row[0] for row in handle.rows(*handle.submitted)}):
        handle.run("qdel", *left)
        handle.open_gate()
        handle.wait(*left)
