"""A node's PMIx server. What its ranks publish reaches the other nodes at a barrier of PMI-1."""

import base64
import ctypes
import json
import os
import queue
import signal
import socket
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from headway.agent.pmix import library
from headway.agent.pmix.library import Facts

_VALUE_BYTES = 1000  # of one entry of PMI-1
_SETTINGS = {"PMIX_MCA_gds": "hash"}  # its other stores leave files in shared memory


def serve(directory: str, name: str, ranks_file: str, answer: int) -> None:
    """Write the answer for `launcher` to that descriptor, then serve until killed."""
    link = int(os.environ["PMI_FD"])
    os.setsid()
    for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP, signal.SIGCHLD}:
        signal.signal(number, signal.SIG_IGN)  # the job's signals are not meant for us
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        if descriptor not in (2, answer, link):  # among them is the lock that the ranks wait for
            os.closerange(descriptor, descriptor + 1)
    os.dup2(os.open(os.devnull, os.O_RDWR), 1)
    os.environ.update(_SETTINGS)
    with open(ranks_file) as file:
        ranks = {node: list(map(int, own.split(","))) for node, own in map(str.split, file)}
    node = Node(f"headway.{name}", ranks, socket.socket(fileno=link))
    with open(answer, "w") as pipe:
        try:
            json.dump(node.start(directory), pipe)
        except (OSError, AttributeError) as error:
            json.dump(f"{error}. The node needs OpenPMIx 4.2 or later.", pipe)
            return
    while True:
        node.work.get()()


class Node:
    """The library calls us in a thread of its own, which must not wait, and so queues work."""

    def __init__(self, name: str, ranks: dict[str, list[int]], link: socket.socket) -> None:
        self.work: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
        self._name, self._ranks, self._own = name, ranks, os.environ["HEADWAY_NODE"]
        self._size = sum(map(len, ranks.values()))
        self._link, self._answers = link, link.makefile(encoding="latin-1")
        self._fences = 0
        self._lent: list[bytes] = []  # the library reads these later

    def start(self, directory: str) -> dict[int, dict[str, str]]:
        settings = [(key, directory) for key in ("pmix.srvr.tmpdir", "pmix.sys.tmpdir")]
        settings.append(("pmix.hname", self._own))
        handlers = library.Abort(self._on_abort), library.Fence(self._on_fence)
        server = self._server = library.Server(settings, *handlers)
        own = self._ranks[self._own]
        server.add_job(self._name, len(own), self._facts(server, directory))
        ids = os.getuid(), os.getgid()
        return {rank: server.add_rank(self._name, rank, *ids) | _SETTINGS for rank in own}

    def _facts(self, server: library.Server, directory: str) -> Facts:
        own = self._ranks[self._own]
        by_node = ";".join(",".join(map(str, each)) for each in self._ranks.values())
        return [
            ("pmix.jobid", self._name),
            *((key, self._size) for key in ("pmix.univ.size", "pmix.job.size", "pmix.max.size")),
            *((key, len(own)) for key in ("pmix.local.size", "pmix.node.size")),
            *((key, directory) for key in ("pmix.tmpdir", "pmix.nsdir")),
            ("pmix.job.napps", 1),
            ("pmix.num.nodes", len(self._ranks)),
            ("pmix.nmap", server.compressed("regex", ",".join(self._ranks))),
            ("pmix.pmap", server.compressed("ppn", by_node)),
            ("pmix.lpeers", ",".join(map(str, own))),
            ("pmix.lldr", min(own)),
            *(("pmix.pdata", each) for each in self._facts_of_ranks()),
        ]

    def _facts_of_ranks(self) -> Iterator[Facts]:
        for place, (node, ranks) in enumerate(self._ranks.items()):
            for local, rank in enumerate(ranks):
                yield [
                    *((key, rank) for key in ("pmix.rank", "pmix.grank", "pmix.apprank")),
                    *((key, local) for key in ("pmix.lrank", "pmix.nrank")),
                    ("pmix.appnum", 0),
                    ("pmix.nodeid", place),
                    ("pmix.hname", node),
                ]

    def _on_abort(self, process: object, own: object, status: int, *others: object) -> int:
        self._link.sendall(b"cmd=abort exitcode=%d\n" % status)  # even in the midst of a fence
        return library.DONE

    def _on_fence(self, *arguments: Any) -> int:
        processes, count, _, _, data, size, done, own = arguments
        ranks = {processes[place].rank for place in range(count)}
        if library.EVERY_RANK not in ranks and len(ranks) < self._size:
            return library.NOT_SUPPORTED  # a barrier here takes in every node
        self.work.put(partial(self._fence, ctypes.string_at(data, size), done, own))
        return 0

    def _fence(self, data: bytes, done: Callable[..., None], own: int) -> None:
        self._fences += 1
        try:
            self._lent.append(self._gather(data) if len(self._ranks) > 1 else data)
        except OSError:
            done(-1, None, 0, own, None, None)
        else:
            done(0, self._lent[-1], len(self._lent[-1]), own, None, None)

    def _gather(self, data: bytes) -> bytes:
        """Every node's data, end to end. A piece that begins with + is followed by another."""
        text, own = base64.b64encode(data).decode(), list(self._ranks).index(self._own)
        for number, start in enumerate(range(0, len(text) or 1, _VALUE_BYTES)):
            mark = "+" if start + _VALUE_BYTES < len(text) else "."
            piece = mark + text[start : start + _VALUE_BYTES]
            self._ask(f"put key=pmix.{self._fences}.{own}.{number} value={piece}")
        self._ask("barrier_in node=1")
        gathered = b""
        for place in range(len(self._ranks)):
            pieces: list[str] = []
            while not pieces or pieces[-1][0] == "+":
                pieces.append(self._ask(f"get key=pmix.{self._fences}.{place}.{len(pieces)}"))
            gathered += base64.b64decode("".join(piece[1:] for piece in pieces))
        return gathered

    def _ask(self, command: str) -> str:
        self._link.sendall(f"cmd={command}\n".encode())
        head, _, value = self._answers.readline().rstrip("\n").partition(" value=")
        if not head or "rc=-1" in head:
            raise OSError(head)
        return value
