"""The controller's engine on a real store, without sockets. A test speaks for its nodes."""

from contextlib import closing, contextmanager

import msgspec

from headway.cluster import invariants
from headway.cluster.nodes import membership, reports
from headway.controller.context import Caller
from headway.controller.engine import Engine
from headway.controller.main import open_store
from headway.controller.transport import tickets
from headway.model.jobs import Shape
from headway.model.nodes import Hardware, Node
from headway.protocol import frames, link
from headway.protocol import requests as r
from headway.protocol.home import Home


class Desk:
    def __init__(self, store):
        self.store, self.now, self.sent = store, 1000.0, []
        self.restart()

    @property
    def cluster(self):
        return self.engine.state.cluster

    def restart(self):
        self.engine = Engine(
            self.store, lambda _, message: self.sent.append(message), (), self.now, 0.0
        )
        for name in self.cluster.nodes:
            self.hello(name)

    def add_node(self, name, *size):
        membership.add(self.cluster, Node(name, Hardware(*size), key=name, local=True))
        self.engine.state.node_keys[name] = name
        self.hello(name)

    def hello(self, name, hardware=None):
        jobs = self.cluster.on_node[name].values()
        parts = tuple((job.id, job.launches, 0) for job in jobs)
        self.say(name, link.Hello(0, "first", hardware or self.cluster.nodes[name].hardware, parts))

    def say(self, name, report):
        reports.on_report(self.cluster, self.cluster.nodes[name], report)
        self.turn()

    def turn(self, seconds=1):
        self.now += seconds
        self.engine.turn(self.now, 0.0)
        while self.engine.has_reads:
            self.engine.read_some()
        assert not self.engine.resting
        invariants.check(self.cluster)

    def reply(self, request, user="root"):
        header = {"version": frames.VERSION, "seq": 1, "request": request}
        replies = []
        encoded = msgspec.json.encode(header)
        if ticket := tickets.decode(Caller(user), encoded, lambda text, _: replies.append(text)):
            self.engine.ask(ticket)
            self.turn()
        return msgspec.json.decode(replies[0])

    def ask(self, request, user="root"):
        reply = self.reply(request, user)
        assert "error" not in reply, reply
        return reply["result"]

    def submit(self, *after, shape=None, **fields):
        asked = r.Submission("job", ("true",), shape or Shape(), after=after, **fields)
        return self.ask(r.Submit((asked,)))["ids"][0]

    def act(self, action, *labels, **fields):
        """The codes of its errors."""
        result = self.ask(action(r.Selector(tuple(map(str, labels))), **fields))
        return [error["code"] for error in result["errors"]]

    def job(self, label):
        return self.engine.state.find(str(label))

    def states(self, *labels):
        return [self.job(label).state for label in labels]

    def end(self, label, code=0, how="exit"):
        job = self.job(label)
        for name in job.attempts[-1].live:
            self.say(name, link.Ended((job.id, job.launches, 0), how, code))


@contextmanager
def opened(path, shared=False):
    path.mkdir(exist_ok=True)
    store, _ = open_store(Home(path), "root", shared)
    with closing(store.database):
        yield Desk(store)
