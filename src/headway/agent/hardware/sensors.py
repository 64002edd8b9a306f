"""Load sensors: long-lived commands of the site's that print values each time they get a newline.

A report is `begin`, then lines of `HOST:NAME:VALUE`, then `end`. HOST may be `global`.
"""

import asyncio
import contextlib
import logging
import os
import subprocess
from collections.abc import Collection

from headway.agent import tree
from headway.model.nodes import Scalar

log = logging.getLogger(__name__)

ANSWER_SECONDS = 60.0
_LINE_BYTES = 4096
_LINES = 1000
_LONGEST_PAUSE_SECONDS = 60.0


class Sensor:
    """One that hangs, babbles or dies loses its values and is started again, ever more slowly."""

    def __init__(self, command: str, hosts: Collection[str], environment: dict[str, str]) -> None:
        self.values: dict[str, Scalar] = {}
        self.cluster_values: dict[str, Scalar] = {}
        self._command, self._hosts, self._environment = command, hosts, environment
        self._due = asyncio.Event()
        self._pause = 0.0

    def prompt(self) -> None:
        self._due.set()

    async def keep(self) -> None:
        while True:
            try:
                await self._run()
            except (OSError, ValueError, EOFError) as error:
                cause = str(error) or f"it gave no report within {ANSWER_SECONDS:g}s"
                log.warning("The sensor %s failed: %s.", self._command, cause)
                self.values, self.cluster_values = {}, {}
                self._pause = min(_LONGEST_PAUSE_SECONDS, 2 * self._pause + 0.5)
                await asyncio.sleep(self._pause)

    async def _run(self) -> None:
        """Returns if the sensor's file changes."""
        version = self._version()
        process = await asyncio.create_subprocess_shell(
            self._command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=self._environment,
            cwd="/",
            start_new_session=True,
            limit=_LINE_BYTES,
        )
        assert process.stdin and process.stdout
        try:
            while self._version() == version:
                self._due.clear()
                process.stdin.write(b"\n")
                async with asyncio.timeout(ANSWER_SECONDS):
                    await process.stdin.drain()
                    await self._read_report(process.stdout)
                self._pause = 0.0
                await self._due.wait()
        finally:
            try:
                if not process.stdin.is_closing():
                    process.stdin.write(b"quit\n")
                    process.stdin.close()
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(process.wait(), 0.2)
            finally:
                tree.kill_group(process.pid)
            with contextlib.suppress(TimeoutError):  # the pipe closes only once it has been read
                async with asyncio.timeout(0.2):
                    while await process.stdout.read(1 << 16):
                        await asyncio.sleep(0)

    async def _read_report(self, output: asyncio.StreamReader) -> None:
        values: dict[str, Scalar] = {}
        cluster_values: dict[str, Scalar] = {}
        for _ in range(_LINES):
            if not (raw := await output.readline()):
                raise EOFError("it ended")
            line = raw.decode("utf-8-sig", errors="replace").strip()
            if line == "end":
                self.values, self.cluster_values = values, cluster_values
                return
            if line in ("begin", "start"):
                values, cluster_values = {}, {}
            elif len(fields := line.split(":", 2)) == 3:
                host, name, value = (field.strip() for field in fields)
                if host == "global":
                    cluster_values[name] = value
                elif host in self._hosts or host.split(".")[0] in self._hosts:
                    values[name] = value
        raise ValueError(f"its report is longer than {_LINES:,} lines")

    def _version(self) -> int | None:
        try:
            return os.stat(self._command.split()[0]).st_mtime_ns
        except (OSError, IndexError):
            return None
