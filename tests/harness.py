"""Real clusters for tests: a temporary home, the installed command, and nothing left behind."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

import headway
from headway.client.wire import Connection
from headway.protocol import pidlock
from headway.protocol.home import Home

BIN = Path(sys.executable).parent
HEADWAY = str(BIN / "headway")
SHARED = Path(__file__).parents[2] / "shared"
PATIENCE = 60  # seconds; only a failing test waits this long

# Shell text that blocks until `Site.open_gate`, for two minutes at most.
GATE = "for i in $(seq 2400); do [ -e gate ] && break; sleep 0.05; done"

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="../shared is not there")


def until(probe, patience=PATIENCE):
    """Poll until `probe` returns something true, and return that."""
    deadline = time.monotonic() + patience
    while not (result := probe()):
        assert time.monotonic() < deadline, f"still {result!r} after {patience} s"
        time.sleep(0.02)
    return result


def eventually(probe, expected, patience=PATIENCE):
    """Poll until `probe` returns `expected`; a failure shows the last value."""
    deadline = time.monotonic() + patience
    while (seen := probe()) != expected and time.monotonic() < deadline:
        time.sleep(0.02)
    assert seen == expected


def is_alive(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def kill(pid):
    os.kill(pid, signal.SIGKILL)
    until(lambda: not is_alive(pid))


class Site:
    """A home and a working directory. `prefix` goes before every command, as for a namespace."""

    def __init__(self, root, prefix=(), programs=BIN):
        self.home = Home(Path(root) / "home")
        self.dir = Path(root) / "work"
        self.dir.mkdir(parents=True, exist_ok=True)
        self.prefix = list(prefix)
        self.command = str(programs / "headway")
        self.env = {k: v for k, v in os.environ.items() if not k.startswith("HEADWAY_")}
        self.env |= {"HEADWAY_HOME": self.home.path, "PATH": f"{programs}:{os.environ['PATH']}"}
        self.api = headway.connect(self.home.path)
        self.wire = Connection(self.home)

    def start(self, *words, **how):
        command = [*self.prefix, self.command, *map(str, words)]
        return subprocess.Popen(command, **{"cwd": self.dir, "env": self.env, "text": True, **how})

    def run(self, *words, stdin="", env=None):
        """Run `headway WORDS` and return the finished process, whatever its exit code."""
        done = subprocess.run(
            [*self.prefix, self.command, *map(str, words)],
            cwd=self.dir,
            env=self.env | (env or {}),
            input=stdin,
            capture_output=True,
            text=True,
            timeout=2 * PATIENCE,
        )
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def out(self, *words, **how):
        """Standard output of a command that must succeed."""
        done = self.run(*words, **how)
        assert done.returncode == 0, f"{words} exited {done.returncode}: {done.stderr}"
        return done.stdout

    def json(self, *words):
        return json.loads(self.out(*words, "--json"))

    def refusal(self, *words, code=1, **how):
        """Standard error of a command that must fail with `code`."""
        done = self.run(*words, **how)
        assert (done.returncode, done.stdout) == (code, ""), done
        return done.stderr

    def up(self, *options, config=None):
        if config is not None:
            os.makedirs(self.home.path, exist_ok=True)
            Path(self.home.config).write_text(config)
        self.out("up", *options)
        return self

    def configure(self, text):
        self.wire.ask("apply-config", text=text)

    def sh(self, text, **options):
        """Submit shell text through the API, to run in the working directory."""
        options["env"] = {"PATH": self.env["PATH"], **options.get("env", {})}
        return self.api.submit(["sh", "-c", text], **{"chdir": self.dir, **options})

    def running(self, before="true", after="true", **options):
        """A job that blocks at the gate, once `before` has run in it."""
        job = self.sh(f"{before}\ntouch started.$HEADWAY_JOB_ID\n{GATE}\n{after}", **options)
        until((self.dir / f"started.{job.id}").exists)
        return job

    def open_gate(self):
        (self.dir / "gate").touch()

    def read(self, name):
        path = self.dir / name
        return path.read_text() if path.exists() else ""

    def controller_pid(self):
        return pidlock.holder(self.home.controller)

    def agent_pid(self, name):
        return pidlock.holder(self.home.node(name))

    def logs(self):
        return "".join(path.read_text() for path in Path(self.home.path).glob("hosts/*/**/log"))

    def close(self):
        """Stop everything, and fail if a daemon has met a fault of its own."""
        self.api.close()
        self.wire.close()
        self.open_gate()
        try:
            if os.path.exists(self.home.host):
                self.run("down", *(["--cancel"] if self.controller_pid() else []))
        finally:
            self.kill_leftovers()
        assert "Traceback" not in self.logs(), self.logs()

    def kill_leftovers(self):
        """Only processes of this very home, which no other test or program has."""
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                is_ours = process.environ().get("HEADWAY_HOME") == self.home.path
                if is_ours and process.pid != os.getpid():
                    process.kill()
