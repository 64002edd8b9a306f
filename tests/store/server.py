"""A real PostgreSQL for tests: private, on loopback, and with a password."""

import contextlib
import itertools
import os
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.harness import until

PASSWORD = "sesame-7f3a"
_FOUND = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda p: float(p.parts[-3]))


class Server:
    def __init__(self):
        if not _FOUND:
            pytest.skip("PostgreSQL is not installed (Debian's package is postgresql)")
        self._psycopg = pytest.importorskip("psycopg", reason="the postgres extra is not installed")
        # It refuses to run as root, and pytest's directories are closed to other users.
        self._as = {"user": "postgres", "group": "postgres"} if os.geteuid() == 0 else {}
        self._root = Path(tempfile.mkdtemp(prefix="headway-postgres-"))
        (self._root / "password").write_text(PASSWORD)
        if self._as:
            shutil.chown(self._root, **self._as)
        options = ["--username=test", "--pwfile=password", "--auth=scram-sha-256", "--no-sync"]
        options += ["--encoding=UTF8", "--locale=C", "data"]
        subprocess.run(
            [_FOUND[-1], *options], cwd=self._root, check=True, capture_output=True, **self._as
        )
        # Held throughout, so that nothing else takes the port during a restart.
        self._placeholder = socket.socket()
        self._placeholder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._placeholder.bind(("127.0.0.1", 0))
        self.port = self._placeholder.getsockname()[1]
        self._numbers = itertools.count(1)
        self._process = None
        self.start()

    def url(self, database):
        return f"postgresql://test:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def sql(self, url, text):
        with self._psycopg.connect(url, autocommit=True) as connection:
            cursor = connection.execute(text)
            return cursor.fetchall() if cursor.description else None

    def new_database(self):
        name = f"cluster{next(self._numbers)}"
        self.sql(self.url("postgres"), f"CREATE DATABASE {name}")
        return self.url(name)

    def start(self):
        if self._process:
            return
        options = ["-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        with open(self._root / "log", "a") as log:
            self._process = subprocess.Popen(
                [_FOUND[-1].with_name("postgres"), *options], cwd=self._root, stderr=log, **self._as
            )
        until(self._answers)

    def _answers(self):
        assert self._process.poll() is None, (self._root / "log").read_text()
        with contextlib.suppress(self._psycopg.OperationalError):
            return self.sql(self.url("postgres"), "SELECT 1")

    def crash(self):
        """An immediate shutdown, after which it has to recover from its log."""
        if self._process:
            self._process.send_signal(signal.SIGQUIT)
            self._process.wait()
            self._process = None

    def close(self):
        self.crash()
        self._placeholder.close()
        shutil.rmtree(self._root)


@pytest.fixture(scope="session")
def postgres():
    with contextlib.closing(Server()) as server:
        yield server


@pytest.fixture
def url(postgres):
    """Of an empty database."""
    postgres.start()
    return postgres.new_database()
