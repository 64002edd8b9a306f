"""Cancel, requeue, hold and update at random, against a model of the rules in docs/jobs.md.

A request that succeeds has its effect, and no job starts before what it depends on has ended as
required. The cluster has room for everything, so a job that may start must.
"""

import os
import random
from collections import Counter
from dataclasses import dataclass

import pytest

from headway.model.jobs import Dependency, Rules
from headway.protocol import requests as r
from headway.scheduling import prefetch
from tests.cluster.desk import opened

SEEDS = int(os.environ.get("HEADWAY_TEST_SEEDS", "30"))
TASKS = 1, 2, 3
ENDED = "completed", "failed", "cancelled"


@dataclass
class Unit:
    """What the rules expect of a job or a task."""

    after: tuple
    any_will_do: bool
    retries: int
    held: bool = False
    priority: int = 0
    owed: bool = True  # it has a run to come
    cancelled: bool = False
    state: str = "pending"  # this and the next are as last seen
    launches: int = 0


class Model:
    def __init__(self, desk, seed):
        self.desk, self.chance = desk, random.Random(seed)
        self.units, self.caps, self.seen = {}, {}, Counter()
        desk.add_node("n1", 1000)

    def members(self, job, index=None):
        return [key for key in self.units if key[0] == job and index in (None, key[1])]

    def record(self, key):
        return self.desk.engine.state.job(*key)

    def verdict(self, dependency, index):
        """True if it is met, False if it can no longer be, and otherwise None."""
        index = index if dependency.kind == "same-index" else dependency.index
        states = {self.units[key].state for key in self.members(dependency.job, index)}
        if not states <= set(ENDED):
            return None
        return {"any": True, "failed": states != {"completed"}}.get(
            dependency.kind, states == {"completed"}
        )

    def may_run(self, key):
        unit = self.units[key]
        verdicts = {self.verdict(each, key[1]) for each in unit.after}
        decisive = unit.any_will_do  # one such verdict settles it
        if decisive in verdicts:
            return decisive
        return None if None in verdicts else not (decisive and verdicts)

    def check(self):
        records = {key: self.record(key) for key in self.units}
        before = {key: unit.state for key, unit in self.units.items()}
        for key, unit in self.units.items():
            unit.state = records[key].state
        for key, unit in self.units.items():
            record = records[key]
            if record.launches > unit.launches:
                assert unit.owed and not unit.held and not unit.cancelled, key
                assert self.may_run(key), key
                unit.owed, unit.launches = False, record.launches
                self.seen["start after a dependency"] += bool(unit.after)
            if unit.state in ENDED and unit.owed:
                assert unit.state == "cancelled" and self.may_run(key) is False, (key, before[key])
                unit.owed = False
                self.seen["cancelled for a dependency"] += 1
            if unit.state == "pending":
                assert unit.owed and not unit.cancelled and record.priority == unit.priority, key
                assert self.may_run(key) is not False or unit.any_will_do, key
                running = [self.units[each].state for each in self.members(key[0])].count("running")
                assert unit.held or not self.may_run(key) or running == self.caps[key[0]], key

    def dependencies(self, is_array):
        found = []
        for job in self.chance.sample(list(self.caps), min(len(self.caps), 2)):
            has_tasks = (job, 1) in self.units
            kinds = ["ok", "ok", "any", "failed"] + ["same-index"] * 3 * (has_tasks and is_array)
            kind = self.chance.choice(kinds)
            index = self.chance.choice([None, 2]) if has_tasks and kind != "same-index" else None
            found.append(Dependency(kind, job, index))
        return tuple(found[: self.chance.choice([0, 1, 1, 2])])

    def submit(self):
        array = self.chance.choice(["", "", "1-3", "1-3%1"])
        after, held = self.dependencies(bool(array)), self.chance.random() < 0.2
        any_will_do, retries = self.chance.random() < 0.2, self.chance.choice([0, 0, 1])
        fields = {"held": held, "after_any": any_will_do, "rules": Rules(retries)}
        job = self.desk.submit(*after, array=array, **fields)
        self.caps[job] = 1 if "%" in array else None
        for index in TASKS if array else [None]:
            self.units[job, index] = Unit(after, any_will_do, retries, held)

    def choose(self):
        job, index = self.chance.choice(list(self.units))
        index = self.chance.choice([None, index])
        return (f"{job}_{index}" if index else job), self.members(job, index)

    def in_state(self, keys, *states):
        return [self.units[key] for key in keys if self.units[key].state in states]

    def cancel(self):
        label, keys = self.choose()
        live = self.in_state(keys, "pending", "running")
        assert bool(self.desk.act(r.Cancel, label)) == (not live)
        for unit in live:
            unit.cancelled, unit.owed = True, False

    def hold(self):
        label, keys = self.choose()
        running = self.chance.random() < 0.5  # as scontrol and qhold ask
        waiting = self.in_state(keys, "pending", *["running"] * running)
        if running and len(keys) == 1 and not waiting:
            assert self.desk.act(r.Hold, label, running=True)
        elif waiting and not self.desk.act(r.Hold, label, running=running):
            for unit in waiting:
                unit.held = True
        else:
            assert not waiting

    def release(self, label=None):
        label, keys = (label, self.members(label)) if label else self.choose()
        if not self.desk.act(r.Release, label):
            for unit in self.in_state(keys, "pending", "running"):
                unit.held = False

    def requeue(self):
        label, keys = self.choose()
        hold = self.chance.random() < 0.2
        states = ["running", "failed", "cancelled"] + ["completed"] * (len(keys) == 1)
        chosen = [key for key in keys if self.units[key].state in states]
        hopeless = any(self.may_run(key) is False for key in chosen)
        errors = self.desk.act(r.Requeue, label, hold=hold)
        if errors != ["bad-dependency"]:  # a circle, which updates can bring about
            assert errors == ["dependency-never-met"] * hopeless + ["not-running"] * (not chosen)
        self.seen["requeue refused"] += hopeless
        for unit in [] if errors else map(self.units.get, chosen):
            goes_on = unit.state == "running" and not (unit.owed or unit.cancelled)
            unit.owed, unit.cancelled, unit.held = True, False, hold or (unit.held and goes_on)
            self.seen[f"requeue of a {unit.state} job"] += 1

    def update(self):
        label, keys = self.choose()
        # Tasks that were cancelled before they began take after their array.
        if (waiting := self.in_state(keys, "pending")) and not self.in_state(keys, "cancelled"):
            after, priority = self.dependencies(False), self.chance.randint(1, 9)
            errors = self.desk.act(
                r.Update, label, changes=r.Changes(priority=priority, after=after)
            )
            assert errors in ([], ["bad-dependency"])
            for unit in [] if errors else waiting:
                unit.after, unit.priority = after, priority

    def end(self):
        running = [key for key, unit in self.units.items() if unit.state == "running"]
        for key in self.chance.sample(running, min(len(running), 1)):
            unit, code = self.units[key], self.chance.choice([0, 0, 1])
            stopped = unit.cancelled or unit.owed
            if code and not stopped and unit.retries:
                unit.retries, unit.owed = unit.retries - 1, True
            elif not stopped:
                unit.retries = 0  # they count every end of its own
            self.desk.end(self.record(key).label, code, "stopped" if stopped else "exit")
            if not unit.owed:
                assert self.record(key).state == ("cancelled" if stopped else ENDED[code]), key

    def play(self):
        deeds = {self.submit: 3, self.end: 8, self.requeue: 5, self.cancel: 2, self.hold: 1}
        deeds |= {self.release: 2, self.update: 2, self.desk.restart: 0.5}
        for deed in [self.submit, *self.chance.choices(list(deeds), list(deeds.values()), k=60)]:
            deed()
            self.check()
        for job in self.caps:
            self.release(job)
            self.check()
        while self.in_state(self.units, "running"):
            self.end()
            self.check()
        assert not self.desk.cluster.jobs and not self.desk.cluster.watchers
        return self.seen


@pytest.mark.parametrize("first", range(0, SEEDS, 10))
def test_requests_have_their_effect_and_dependencies_hold(tmp_path, first, monkeypatch):
    monkeypatch.setattr(prefetch, "SHORT_SECONDS", 0)  # the desk's nodes answer no recall
    seen = Counter()
    for seed in range(first, first + 10):
        with opened(tmp_path / str(seed)) as desk:
            seen += Model(desk, seed).play()
    wanted = {f"requeue of a {state} job" for state in ("running", *ENDED)}
    wanted |= {"start after a dependency", "cancelled for a dependency", "requeue refused"}
    assert set(seen) == wanted
