"""The controller's end of each agent's session. `headway.protocol.link` gives the rules."""

import secrets
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from headway.controller import items
from headway.controller.state import digests
from headway.protocol import link
from headway.protocol.transport import pieces

_BATCH_BYTES = 8 << 20


class _Session(Struct):
    id: str
    version: int
    received: int = 0
    sent: int = 0
    behind: bool = False  # as its latest heartbeat said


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
            for report in up.reports:
                if isinstance(report, link.Heartbeat):
                    session.behind = report.behind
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
    ) -> Iterator[link.Down | link.Extend]:
        """Without a session the orders are dropped: the next `Hello` makes up for them."""
        if (session := self._by_node.get(node)) is None:
            return
        if session.version < link.VERSION:  # the rest is sent again once it has been upgraded
            orders = [order for order in orders if isinstance(order, link.UPKEEP)]
        for batch, blobs in _batches(orders, blob):
            yield link.Down(session.id, session.sent, epoch, tuple(batch), blobs)
            session.sent += 1
        for order in orders if session.behind else ():
            if isinstance(order, link.Renewed):
                yield link.Extend(session.id, epoch, order)


def _batches(
    orders: Sequence[link.Order], blob: Callable[[str], bytes | None]
) -> Iterator[tuple[list[link.Order], dict[str, bytes]]]:
    """Orders with the blobs that they name. A long launch holds up none that come before it."""
    batch: list[link.Order] = []
    blobs: dict[str, bytes] = {}
    needed: dict[str, bytes] = {}  # by the latest program
    size, seen = 0, None
    for order in orders:
        more = 0
        if isinstance(order, link.Launch):
            more = 500 + sum(map(len, order.command)) + 50 * len(order.slices)
            if order.program.items:
                item = items.of_task(blob, order.program.items, order.index)
                order, more = replace(order, item=item), more + sum(map(len, item.values()))
        if isinstance(order, link.Launch | link.Notify) and order.program is not seen:
            seen = order.program
            # One that is missing stays so, and the node fails the launch for it.
            found = ((digest, blob(digest)) for digest in digests(seen))
            needed = {digest: data for digest, data in found if data is not None}
            more += sum(len(data) for digest, data in needed.items() if digest not in blobs)
        if batch and (size + more > _BATCH_BYTES or size <= pieces.WHOLE_BYTES < more):
            yield batch, blobs
            batch, blobs, size = [], {}, 0
        batch.append(order)
        size += more
        if isinstance(order, link.Launch | link.Notify):
            blobs |= needed
    if batch:
        yield batch, blobs


def wrong_version(theirs: int) -> link.Dismiss:
    older = "controller" if theirs > link.VERSION else "agent"
    return link.Dismiss(
        f"The agent speaks protocol {theirs} and the controller {link.VERSION}. "
        f"Upgrade Headway where the {older} runs."
    )
