"""The spool: what a node must remember when its agent or a supervisor dies.

    spool/incarnation     this boot's id and a random word
    spool/ID/socket       where supervisor ID listens
    spool/ID/journal      the parts that it has begun, their results, and which were acknowledged
    spool/ID/files/       the running part's script, host file and extra files

A journal has one writer, its supervisor. It is synced before a job begins that may not be rerun,
and before a result is reported; amid prefetched tasks, once a second. After a reboot the
incarnation differs, and the controller takes what is missing as lost.
"""

import contextlib
import os
from collections.abc import Iterable

import msgspec

from headway.agent.channel import pack, whole_frames
from headway.agent.messages import Result, Spawned, Withdrawn, Work
from headway.model.errors import Refused
from headway.protocol.files import sync_directory_of, write_atomically
from headway.protocol.link import Acknowledge, Part

VERSION = 1
_HEADER = b"headway spool %d\n" % VERSION
_SLACK_BYTES = 256 * 1024
_PADDING = bytes(64 * 1024)

Entry = Work | Result | Spawned | Withdrawn | Acknowledge
_decode = msgspec.msgpack.Decoder(Entry).decode


class Journal:
    """The writing end. A write that fails leaves the file as it was, and raises OSError."""

    def __init__(self, directory: str) -> None:
        self._path = f"{directory}/journal"
        self._descriptor = -1
        self._size = self._useful = self._padded = 0
        self._can_be_found = False  # after a power cut

    @property
    def bloated(self) -> bool:
        return self._size > 2 * self._useful + _SLACK_BYTES

    @property
    def removed(self) -> bool:
        return self._descriptor >= 0 and not os.path.exists(self._path)

    def append(self, entry: Entry) -> None:
        if self._descriptor < 0:
            self._replace((), sync=False)
        record = pack(entry)
        try:
            _write_at(self._descriptor, record, self._size)
        except OSError:
            os.ftruncate(self._descriptor, self._size)
            self._padded = 0
            raise
        self._size += len(record)

    def sync(self) -> None:
        if self._size > self._padded:
            # To sync within a file's present size is cheaper. Readers stop at the zeros.
            with contextlib.suppress(OSError):
                self._padded = self._size + os.pwrite(self._descriptor, _PADDING, self._size)
        os.fdatasync(self._descriptor)
        if not self._can_be_found:
            _sync_names(self._path)
            self._can_be_found = True

    def rewrite(self, entries: Iterable[Entry]) -> None:
        self._replace(entries, sync=True)

    def _replace(self, entries: Iterable[Entry], sync: bool) -> None:
        content = _HEADER + b"".join(map(pack, entries))
        write_atomically(self._path, content, 0o600, sync)
        fresh = os.open(self._path, os.O_WRONLY)
        if self._descriptor >= 0:
            os.close(self._descriptor)
        self._descriptor = fresh
        self._size = self._useful = self._padded = len(content)

    def clear(self) -> None:
        if self._size > len(_HEADER):
            os.ftruncate(self._descriptor, len(_HEADER))
            self._size = self._useful = self._padded = len(_HEADER)


def _sync_names(journal: str) -> None:
    sync_directory_of(journal)
    sync_directory_of(os.path.dirname(journal))


def _write_at(descriptor: int, data: bytes, offset: int) -> None:
    while (count := os.pwrite(descriptor, data, offset)) < len(data):
        data, offset = data[count:], offset + count


class Contents(msgspec.Struct):
    results: dict[Part, Result] = {}
    running: Work | None = None
    processes: tuple[tuple[int, int], ...] = ()


def read(directory: str) -> Contents:
    """What a supervisor's journal says. A torn tail, as a power cut leaves, is ignored."""
    contents = Contents()
    try:
        with open(f"{directory}/journal", "rb") as file:
            data = file.read()
    except (FileNotFoundError, NotADirectoryError):
        return contents
    if not data.startswith(_HEADER):
        if data.startswith(b"headway spool ") and b"\n" in data:
            message = f"{directory} was written by a later release of Headway."
            raise Refused(message, "Upgrade Headway on this node.", "spool-version")
        return contents
    with contextlib.suppress(msgspec.DecodeError):
        for start, end in whole_frames(data, len(_HEADER)):
            _apply(contents, _decode(data[start:end]))
    return contents


def read_to_report(directory: str) -> Contents:
    """As `read`, and its results are on disk: their supervisor may have died before it synced."""
    contents = read(directory)
    if contents.results:
        with contextlib.suppress(OSError), open(f"{directory}/journal", "rb") as file:
            os.fdatasync(file.fileno())
            _sync_names(file.name)
    return contents


def _apply(contents: Contents, entry: Entry) -> None:
    if isinstance(entry, Work):
        contents.running, contents.processes = entry, ()
    elif isinstance(entry, Spawned):
        contents.processes = entry.processes
    elif isinstance(entry, Acknowledge):
        for part in entry.parts:
            contents.results.pop(part, None)
    else:
        contents.running = None
        if isinstance(entry, Result):
            contents.results[entry.ended.part] = entry


class Spool:
    """The agent's view. An agent starts even if it cannot write here, and says so when asked."""

    def __init__(self, node_directory: str) -> None:
        self.path = f"{node_directory}/spool"
        with open("/proc/sys/kernel/random/boot_id") as file:
            boot = file.read().strip()
        known = ""
        with contextlib.suppress(OSError, ValueError), open(f"{self.path}/incarnation") as file:
            known = file.read()
        self.same_boot = known.startswith(boot)
        self.incarnation = known if self.same_boot else f"{boot}-{os.urandom(4).hex()}"
        self.check()

    def check(self) -> str:
        """Why the spool cannot be written, or nothing."""
        try:
            os.makedirs(self.path, exist_ok=True)
            os.chmod(self.path, 0o711)  # users must reach their scripts, and list nothing
            write_atomically(f"{self.path}/incarnation", self.incarnation.encode())
            sync_directory_of(self.path)
        except OSError as error:
            return unwritable(self.path, error)
        return ""

    def supervisors(self) -> list[str]:
        try:
            return [entry.path for entry in os.scandir(self.path) if entry.is_dir()]
        except OSError:
            return []


def unwritable(path: str, error: OSError) -> str:
    return f"Cannot write the spool {path}: {error.strerror}."
