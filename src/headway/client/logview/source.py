"""The bytes of one log: a file on a node, or an attempt's part of one."""

from __future__ import annotations

from headway.model.errors import NotFound
from headway.protocol.frames import PACK_HEADER

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping
    from typing import Any

    from headway.client.wire import Asker

CHUNK_BYTES = 512 * 1024  # as a node gives them


class Source:
    """Offsets count from its own start. Its size is that of the moment when it was opened."""

    def __init__(
        self, asker: Asker, job_id: int, part: Mapping[str, Any], near: int | None = None
    ) -> None:
        """`part` is as a `LogPart`. The first read is at `near`, or else at the end of the file."""
        where = {"node": part["node"], "path": part["path"]}
        self._request = {"op": "read-file", "job": job_id, "attempt": 0, "step": 0, **where}
        self._asker, self._start, end = asker, part.get("start", 0), part.get("end")
        is_pack = part.get("is_pack", False)
        if near is None and end is None and not is_pack:
            size = self._fetch(-CHUNK_BYTES // 4)
        else:
            last = max(self._start, (end or 0) - CHUNK_BYTES)
            size = self._fetch(last if near is None else self._start + near)
        if is_pack and end is not None and end > size:
            message = f"{part['path']} has been cut short, and lacks this job's output."
            raise NotFound(message, code="no-file")
        if not is_pack and end is None and self._start > size:  # it has been emptied since
            self._start = 0
        self.size = max(0, min(size, size if end is None else end) - self._start)
        if is_pack and end is None:
            self.size = self._size_in_pack()

    def _fetch(self, offset: int) -> int:
        found, self._data = self._asker.exchange(self._request | {"offset": offset})
        self._at = offset if offset >= 0 else found["size"] - len(self._data)
        self.inode = found["inode"]
        return int(found["size"])

    def _size_in_pack(self) -> int:
        """If a task's end was never reported, the next task's header is its end."""
        offset, overlap = 0, b""
        for chunk in self.chunks(0):
            if (place := (overlap + chunk).find(PACK_HEADER)) >= 0:
                return offset - len(overlap) + place
            offset, overlap = offset + len(chunk), chunk[-len(PACK_HEADER) :]
        return offset

    def read(self, start: int, end: int) -> bytes:
        """At most a chunk. It is shorter if the file has been cut meanwhile."""
        first, last = self._start + start, self._start + min(end, self.size, start + CHUNK_BYTES)
        if first < last and not self._at <= first <= last <= self._at + len(self._data):
            self._fetch(first)
        return self._data[first - self._at : last - self._at] if first < last else b""

    def chunks(self, offset: int) -> Iterator[bytes]:
        while chunk := self.read(offset, self.size):
            offset += len(chunk)
            yield chunk
