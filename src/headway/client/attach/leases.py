"""Keep attached jobs, steps and reservations alive for as long as this process is."""

from __future__ import annotations

import threading

from headway.client.wire import Connection
from headway.model.errors import HeadwayError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Lease:
    """Renews from a thread, on a connection whose closing tells the controller of our death."""

    def __init__(self, connection: Connection, **held: Any) -> None:
        self._connection = connection.another(patience=1)
        self._held = held
        self._over = threading.Event()
        threading.Thread(target=self._renew, daemon=True, name="headway-lease").start()

    def _renew(self) -> None:
        pause = 0.0
        while not self._over.wait(pause):
            try:
                pause = self._connection.ask("renew", **self._held)["lease"] / 5
            except HeadwayError:
                pause = 0.1  # a controller that comes back grants a full lease
        self._connection.close()

    def close(self) -> None:
        self._over.set()
