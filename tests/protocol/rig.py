"""The controller's engine on a real store, fed with bytes, and ways to spoil a message."""

import copy
import json
import math

from headway.controller import opening
from headway.controller.context import Caller
from headway.controller.engine import Engine
from headway.controller.store.database import Database
from headway.controller.store.store import Store
from headway.controller.transport import tickets
from headway.model.nodes import Hardware
from headway.protocol import frames, link
from headway.protocol.home import Home

NOW = 1.8e9
ODD_VALUES = [None, True, 0, -1, 2**31, 2**63, 0.5, 1e300, "", "\0", "1_[", [], [[]], {}]
ODD_NUMBERS = [0, -1, 2**63, 1e300, math.nan, math.inf]


def spoiled(message, values=ODD_VALUES, suits=lambda old: True):
    """Copies of plain data, with each of its parts in turn replaced by each of the values."""
    places = message.keys() if isinstance(message, dict) else range(len(message))
    for place in places:
        old = message[place]
        inner = spoiled(old, values, suits) if isinstance(old, dict | list) else ()
        for value in (*(values if suits(old) else ()), *inner):
            changed = copy.copy(message)
            changed[place] = value
            yield changed


class Rig:
    def __init__(self, path=":memory:"):
        self.store = Store(Database(path))
        opening.begin_epoch(self.store, Home("/nowhere"), "root", shared=True)
        self.sent, self.user, self.now = [], "root", NOW
        self.restart()

    def add_node(self):
        """n1 has a million CPUs, so that whatever is accepted also starts."""
        self.ask(op="add-local-node", name="n1", key="k" * 40, cpus=10**6, memory=2**40, gpus=0)
        self.hello()

    def restart(self):
        send = lambda node, message: self.sent.append(message)  # noqa: E731
        self.engine = Engine(self.store, send, ("tcp://127.0.0.1:1",), self.now, 0.0)

    def hello(self, hello=None, version=link.VERSION):
        self._session, self._seq = f"s{len(self.sent)}", 0
        hello = hello or link.Hello(0, "boot", Hardware(10**6, 2**40))
        self.hear(link.Up(self._session, 0, (hello,), version))
        self.hear(link.Up(self._session, 0, (hello,), version, self.sent[-1].challenge))

    def orders(self, kind):
        batches = [each for each in self.sent if isinstance(each, link.Down)]
        return [order for batch in batches for order in batch.orders if isinstance(order, kind)]

    def submit(self, **fields):
        job = {"name": "a", "command": ["true"], **fields}
        return self.ask(op="submit", jobs=[job])["result"]["ids"][0]

    def show(self, job, **fields):
        return self.ask(op="show", job=str(job), **fields)["result"]

    def node(self):
        return self.ask(op="nodes")["result"]["nodes"][0]

    def report(self, *reports):
        self._seq += 1
        self.hear(link.Up(self._session, self._seq, reports))

    def hear(self, up):
        self.engine.hear("n1", "127.0.0.1", up)
        self.turn()

    def turn(self):
        self.engine.turn(self.now, 0.0)
        while self.engine.has_reads and not self.engine.resting:
            self.engine.read_some()

    def send(self, header):
        """The reply, or None if the request is kept waiting."""
        replies = []
        if ticket := tickets.decode(
            Caller(self.user), header, lambda text, _: replies.append(text)
        ):
            self.engine.ask(ticket)
            self.turn()
            if not replies:  # one without any patience is answered in the next
                self.turn()
            while not replies and ticket.later and ticket.later.free:  # a look-up of groups
                self.turn()
        return json.loads(replies[0]) if replies else None

    def ask(self, request_id="", /, **request):
        header = {"version": frames.VERSION, "seq": 1, "id": request_id, "request": request}
        return self.send(json.dumps(header).encode())
