"""An executor in the storm: its submitter, and the workers that its jobs run."""

import base64

import msgspec

from headway.controller.context import Caller
from headway.model.jobs import Program
from headway.protocol import frames
from headway.protocol import requests as r
from headway.protocol.calls import Call, Collect, Work
from tests.faults.simulation.clock import Violation

WORKER = "executor"
_USER, _ID, _BATCHES, _EACH = "bob", 1, 4, 8
_FOREVER = ("9000", "0", "0", "0")


def _demand(holds, *words):
    if not holds:
        raise Violation("Calls: " + " ".join(map(str, words)))


class Executor:
    """A call's result is its argument. Each batch's first call takes the one before it."""

    def __init__(self, world):
        self._world, self._time, self._rng = world, world.time, world.rng
        self._made = 0
        self._outcomes = {}  # by call, as the submitter has had them
        self._in_hand = {}  # calls, by process

    def start(self):
        job = r.Submission(WORKER, _FOREVER, program=Program(grace=2))
        self._world.users.ask(r.OpenPool(job, 2, 2), _USER, then=self._call)

    def is_done(self):
        return len(self._outcomes) == _BATCHES * _EACH

    def _ask(self, request, then, is_wanted=lambda: True):
        """Until it is answered, as with `Connection.outwait`."""
        world, answered = self._world, []
        header = msgspec.json.encode({"version": frames.VERSION, "seq": 1, "request": request})

        def on_reply(text, _):
            reply = msgspec.json.decode(text)
            if reply.get("error", {}).get("code") == "store-failed" or answered or not is_wanted():
                return
            _demand("error" not in reply, request, "got", reply)
            if not world.happens("reply lost", 4 * world.weather.dropping):
                answered.append(True)
                self._time.after(0, then, reply["result"])

        def send():
            if not answered and is_wanted():
                world.controller.ask(Caller(_USER), header, on_reply)
                self._time.after(self._rng.uniform(0.5, 3), send)

        send()

    # The submitter

    def _call(self):
        if not (first := self._made):
            self._collect()
        if first < _BATCHES * _EACH:
            self._made += _EACH
            arguments = tuple(b"%d" % number for number in range(first, self._made))
            call = Call(_ID, 0, b"f", arguments, {0: (first - 1,)} if first else {})
            pause = self._rng.uniform(0, 6)
            self._world.users.ask(call, _USER, then=lambda: self._time.after(pause, self._call))

    def _collect(self, reply=None):
        for number, outcome, data in reply["results"] if reply else ():
            _demand(number not in self._outcomes, "call", number, "has a second result")
            is_right = outcome != "value" or base64.b64decode(data) == b"%d" % number
            _demand(is_right, "call", number, "has another's result")
            self._outcomes[number] = outcome
            self._world.seen[f"call ended with: {outcome}"] += 1
        if not self.is_done():
            self._ask(Collect(_ID, len(self._outcomes), 2), self._collect)

    # A worker

    def began(self, process, machine):
        self._time.after(0.05, self._work, process, machine.supervisors, 1, ())

    def _work(self, process, supervisors, serial, results):
        def is_alive():
            return supervisors.running.get(process.part) is process and not process.how

        def on_calls(reply):
            if not is_alive():
                return
            if not (calls := reply["calls"]):
                supervisors.exit(process)
                return
            numbers = {each[0] for each in calls}
            for other, (others, is_there) in self._in_hand.items():
                _demand(not (is_there() and numbers & others), "two have", numbers, other.part)
            needed = {str(number) for each in calls for number in each[3]}
            _demand(needed == set(reply["inputs"]), "a call lacks the results of", needed)
            self._in_hand[process] = numbers, is_alive
            begun = calls[: self._rng.randint(1, len(calls))]
            done = tuple((each[0], "value", base64.b64decode(each[2])) for each in begun)
            seconds = self._rng.choice((0.01, 0.3, 2))
            self._time.after(seconds, self._work, process, supervisors, serial + 1, done)

        self._in_hand.pop(process, None)
        job, attempt, _ = process.part
        self._ask(Work(job, attempt, serial, results, 3), on_calls, is_alive)

    def check_at_rest(self, executors):
        _demand(self.is_done(), "only these have a result:", sorted(self._outcomes))
        record = executors.open[_ID].record
        _demand(record.calls == record.results == len(self._outcomes), "the store has", record)
        _demand(not executors.workers, "workers are left:", executors.workers)
