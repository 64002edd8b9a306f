"""The controller's end of each agent's session. `headway.protocol.link` gives the rules."""

import secrets
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from msgspec import Struct

from headway.controller.state import digests
from headway.protocol import link

_BATCH_BYTES = 8 << 20


class _Session(Struct):
    id: str
    version: int
    received: int = 0
    sent: int = 0


class Sessions:
    """Numbers the batches to and from each node, and notices gaps."""

    def __init__(self) -> None:
        self._by_node: dict[str, _Session] = {}
        self._era = secrets.token_hex(8)  # so that no other controller's challenges are ours
        self._opened: Counter[str] = Counter()

    def admit(self, node: str, up: link.Up) -> link.Resync | None:
        """None if the batch is the next of its session, and otherwise what to answer."""
        session = self._by_node.get(node)
        if session is not None and (session.id, session.received) == (up.session, up.seq):
            session.received += 1
            return None
        challenge = f"{self._era}-{self._opened[node]}"
        greets = up.reports and isinstance(up.reports[0], link.Hello | link.Unreadable)
        if up.seq == 0 and up.challenge == challenge and greets:
            self._by_node[node] = _Session(up.session, up.version, received=1)
            self._opened[node] += 1
            return None
        return link.Resync(up.session, challenge)

    def drop(self, node: str) -> None:
        self._by_node.pop(node, None)

    def wrap(
        self,
        node: str,
        orders: Sequence[link.Order],
        epoch: int,
        blob: Callable[[str], bytes | None],
    ) -> Iterator[link.Down]:
        """Without a session the orders are dropped: the next `Hello` makes up for them."""
        if (session := self._by_node.get(node)) is None:
            return
        if session.version < link.VERSION:  # the rest is sent again once it has been upgraded
            orders = [order for order in orders if isinstance(order, link.UPKEEP)]
        start, size, seen = 0, 0, None
        blobs: dict[str, bytes] = {}
        for place, order in enumerate(orders, 1):
            if isinstance(order, link.Launch):
                size += 500 + sum(map(len, order.command)) + 50 * len(order.slices)
            if isinstance(order, link.Launch | link.Notify) and order.program is not seen:
                seen = order.program
                for digest in digests(seen):
                    # One that is missing stays so, and the node fails the launch for it.
                    if digest not in blobs and (data := blob(digest)) is not None:
                        blobs[digest] = data
                        size += len(data)
            if size > _BATCH_BYTES or place == len(orders):
                yield link.Down(session.id, session.sent, epoch, tuple(orders[start:place]), blobs)
                session.sent += 1
                start, size, seen, blobs = place, 0, None, {}


def wrong_version(theirs: int) -> link.Dismiss:
    older = "controller" if theirs > link.VERSION else "agent"
    return link.Dismiss(
        f"The agent speaks protocol {theirs} and the controller {link.VERSION}. "
        f"Upgrade Headway where the {older} runs."
    )
