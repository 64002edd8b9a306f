"""The items of a sweep that has been submitted."""

from __future__ import annotations

from binascii import a2b_base64

from headway.client.sweeps.reading import Table
from headway.client.wire import Connection
from headway.model.sweeps import items


class Stored:
    """Fetches a piece at a time."""

    def __init__(self, connection: Connection, job: str) -> None:
        self._connection, self._job = connection, job
        self._fetch(0)

    def _fetch(self, number: int) -> None:
        self._reply = self._connection.ask("items", job=self._job, piece=number)
        self._number, self._values = number, items.unpack(a2b_base64(self._reply["piece"]))

    def _row(self, index: int) -> tuple[str, ...]:
        number, place = divmod(index - 1, items.IN_A_PIECE)
        if number != self._number:
            self._fetch(number)
        width = len(self._reply["columns"])
        return tuple(self._values[place * width : (place + 1) * width])

    def label(self, index: int) -> str:
        row = self._row(index)
        return items.label(self._reply["columns"], self._reply["shown"], row)

    def table(self) -> Table:
        rows = [self._row(index) for index in range(1, self._reply["count"] + 1)]
        return Table(self._reply["columns"], self._reply["shown"], rows)
