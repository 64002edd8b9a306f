"""A desk with several users, and both clocks in the test's hand."""

import msgspec

from headway.cluster import invariants
from headway.controller.context import Caller
from headway.controller.transport import tickets
from headway.model.jobs import Rules, Shape
from headway.model.site.amendments import Edit
from headway.protocol import frames, link
from headway.protocol import requests as r
from headway.protocol.accounting import Amend, ListProjects
from tests.cluster.desk import Desk
from tests.harness import until

NEW_YEAR = 1893456000.0  # 2030 begins, on a Tuesday
HOUR, DAY = 3600, 86400
GROUPS = {"dan": ("staff",)}


class Office(Desk):
    def __init__(self, store):
        self.store, self.now, self.steady, self.sent = store, NEW_YEAR, 0.0, []
        self.orders = []
        self.restart()

    def restart(self):
        self.steady = 0.0
        super().restart()

    def turn(self, seconds=0):
        """The steady clock stands, so no node falls silent."""
        self.now += seconds
        cluster = self.cluster
        self.engine.turn(self.now, self.steady)
        while self.engine.has_reads:
            self.engine.read_some()
        assert not self.engine.resting
        invariants.check(cluster)

    def reply(self, request, user="root"):
        replies = self.send(request, user)
        until(lambda: self.turn() or replies)
        return msgspec.json.decode(replies[0])

    def send(self, request, user):
        replies = []
        header = msgspec.json.encode({"version": frames.VERSION, "seq": 1, "request": request})
        if ticket := tickets.decode(Caller(user), header, lambda text, _: replies.append(text)):
            self.engine.ask(ticket)
        return replies

    def ask(self, request, user="root"):
        reply = self.reply(request, user)
        assert "error" not in reply, reply
        return reply["result"]

    def refusal(self, request, user="root"):
        """Its code and its words, also if it is the only error of an action."""
        reply = self.reply(request, user)
        (error,) = [reply["error"]] if "error" in reply else reply["result"]["errors"]
        return f"{error['code']}: {error['message']}"

    def configure(self, text, **fields):
        return self.ask(r.ApplyConfig(text, **fields)).get("notes", [])

    def edit(self, op, key, value=None, user="root"):
        return self.ask(edit(op, key, value), user)

    def run(self, user, **fields):
        return self.ask(job(**fields), user)["ids"][0]

    def why(self, label, user="root"):
        return {each["code"]: each for each in self.ask(r.Why(str(label)), user)["causes"]}

    def finish(self, label, how="exit", **fields):
        found = self.job(label)
        for name in found.attempts[-1].live:
            self.say(name, link.Ended((found.id, found.launches, 0), how, 0, **fields))

    def balance(self, project):
        """Spent, kept and left, of its first budget."""
        (view,) = self.ask(ListProjects((project,)))["projects"]
        return tuple(round(view["budgets"][0][key], 6) for key in ("spent", "kept", "left"))


def job(name="job", array="", queue="", held=False, rerun=True, command=("true",), **shape):
    rules = Rules(rerun=rerun)
    asked = r.Submission(
        name, command, Shape(**shape), array=array, queue=queue, held=held, rules=rules
    )
    return r.Submit((asked,))


def edit(op, key, value=None):
    return Amend((Edit(op, tuple(key.split(".")), value),))


def update(label, **changes):
    return r.Update(r.Selector((str(label),)), r.Changes(**changes))


def on(action, label, **fields):
    return action(r.Selector((str(label),)), **fields)
