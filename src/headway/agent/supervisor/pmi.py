"""The PMI-1 wire protocol, by which MPI's processes find each other: lines of `key=value` words.

Ranks put entries, meet at a barrier, and then get each other's. A barrier across nodes is a fence.
"""

import contextlib
import os
import socket
from collections.abc import Callable
from functools import partial
from itertools import groupby

from headway.agent.supervisor.poller import Poller
from headway.protocol.link import Launch

_LINE_BYTES = 4096
_VALUE_BYTES = 1024
_BYTES_PER_RANK = 256 * 1024  # what one rank may publish, since it travels through the controller


def process_mapping(procs_by_node: list[int]) -> str:
    """Blocks of (first node, how many nodes, ranks on each)."""
    blocks, first = [], 0
    for procs, same in groupby(procs_by_node):
        count = len(list(same))
        blocks.append(f"({first},{count},{procs})")
        first += count
    return f"(vector,{','.join(blocks)})"


class Pmi:
    """The PMI server of one part's ranks on this node."""

    def __init__(
        self,
        poller: Poller,
        launch: Launch,
        local_size: int,
        fence: Callable[[int, dict[str, str]], None],
        abort: Callable[[int, int], None],
    ) -> None:
        """`fence` is called with a number and our entries, `abort` with a rank and its code."""
        self._poller, self._fence, self._abort = poller, fence, abort
        self._local_size = local_size
        self._size = sum(held.procs for held in launch.slices)
        self._name = "headway-{}-{}-{}".format(*launch.part)
        self._connections: dict[int, socket.socket] = {}
        self._unfinished: dict[int, bytes] = {}
        self._published: dict[str, str] = {}
        self._room = local_size * _BYTES_PER_RANK
        self._entries = {}
        mapping = process_mapping([held.procs for held in launch.slices])
        # Without it, MPI works the mapping out by itself.
        if len(mapping) < _VALUE_BYTES and not (launch.program.cyclic or launch.program.rank_nodes):
            self._entries["PMI_process_mapping"] = mapping
        self._waiting: set[int] = set()
        self._barriers = 0

    def connect(self, rank: int) -> int:
        """The descriptor for a rank's process. The caller closes it once that has started."""
        ours, theirs = socket.socketpair()
        ours.setblocking(False)
        self._connections[rank], self._unfinished[rank] = ours, b""
        self._poller.add_reader(ours.fileno(), partial(self._read, rank))
        return theirs.detach()

    def release(self, entries: dict[str, str]) -> None:
        """Every rank on every node has reached the barrier."""
        self._entries |= entries
        waiting, self._waiting = self._waiting, set()
        for rank in waiting:
            self._send(rank, "barrier_out")

    def close(self) -> None:
        for rank in list(self._connections):
            self._hang_up(rank)

    def _read(self, rank: int) -> None:
        try:
            data = os.read(self._connections[rank].fileno(), 1 << 16)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        *lines, self._unfinished[rank] = (self._unfinished[rank] + data).split(b"\n")
        for line in lines:
            # A value comes last, and may hold blanks.
            head, _, value = line.decode("latin-1").partition(" value=")
            words = dict(word.partition("=")[::2] for word in head.split())
            if answer := self._answer(rank, words, value):
                self._send(rank, answer)
        if not data or len(self._unfinished[rank]) > _LINE_BYTES:
            self._hang_up(rank)

    def _answer(self, rank: int, words: dict[str, str], value: str) -> str:
        key = words.get("key", "")
        match words.get("cmd"):
            case "init":
                code = 0 if words.get("pmi_version") == "1" else -1
                return f"response_to_init pmi_version=1 pmi_subversion=1 rc={code}"
            case "get_maxes":
                return f"maxes kvsname_max=256 keylen_max=64 vallen_max={_VALUE_BYTES} rc=0"
            case "get_appnum":
                return "appnum appnum=0 rc=0"
            case "get_universe_size":
                return f"universe_size size={self._size} rc=0"
            case "get_my_kvsname":
                return f"my_kvsname kvsname={self._name} rc=0"
            case "put":
                self._room -= len(key) + len(value) + 16
                if self._room < 0:
                    return "put_result rc=-1 msg=too_much_published"
                self._published[key] = self._entries[key] = value
                return "put_result rc=0 msg=success"
            case "get" if key in self._entries:
                return f"get_result rc=0 msg=success value={self._entries[key]}"
            case "get":
                return "get_result rc=-1 msg=key_not_found value=unknown"
            case "barrier_in":
                self._arrive(rank, for_node="node" in words)
            case "finalize":
                return "finalize_ack rc=0"
            case "abort":
                code = 1
                with contextlib.suppress(ValueError):
                    code = int(words.get("exitcode", "")) % 256
                self._abort(rank, code)
            case _:
                self._hang_up(rank)  # spawning and name services: an error is better than a hang
        return ""

    def _arrive(self, rank: int, for_node: bool) -> None:
        """A PMIx server has gathered the node's ranks itself, and speaks for them all."""
        if rank not in self._waiting:
            self._waiting.add(rank)
            if for_node or len(self._waiting) == self._local_size:
                self._barriers += 1
                self._fence(self._barriers, dict(self._published))

    def _send(self, rank: int, answer: str) -> None:
        if connection := self._connections.get(rank):
            try:
                connection.sendall(f"cmd={answer}\n".encode("latin-1", errors="replace"))
            except OSError:  # gone, or it asks without reading the answers
                self._hang_up(rank)

    def _hang_up(self, rank: int) -> None:
        if connection := self._connections.pop(rank, None):
            self._poller.remove_reader(connection.fileno())
            connection.close()
