"""The simulation finds no broken promise, and does find one when a safeguard is taken away."""

import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from msgspec.structs import replace

from headway.cluster.jobs import attempts
from headway.cluster.nodes import leases
from headway.controller.calls.executors import Executors
from headway.controller.engine import Engine
from headway.scheduling.queues.gates import Gate
from headway.scheduling.site.budgets import Balance, Budgets
from tests.faults.simulation.clock import Violation
from tests.faults.simulation.world import FAULTS, World, has_executor

SEEDS = 200
_BATCH = 50


@pytest.mark.parametrize("first", range(0, SEEDS, _BATCH))
def test_no_promise_is_broken(first):
    seen = Counter()
    for seed in range(first, first + _BATCH):
        try:
            seen += World(seed).run().seen
        except Violation as violation:
            pytest.fail(f"{violation}\nSee: python -m tests.faults.simulation --tell {seed}")

    # Or a change could make the storm so mild that it proves nothing.
    causes = ("exit", "timeout", "cancelled", "requeued", "preempted", "node-lost", "node-fault")
    wanted = [*FAULTS, *(f"attempt ended by {cause}" for cause in causes), "lease lapsed"]
    wanted += ["message repeated", "message overtaken", "crash after a commit", "sent ahead"]
    wanted += ["node given back", "call ended with: value"]
    wanted += [f"turns with a job that waits for: {code}" for code in ("budget", "class-limit")]
    assert [what for what in wanted if not seen[what]] == []


def test_a_seed_tells_the_same_story_in_every_process():
    def story(hash_seed):
        return subprocess.run(
            [sys.executable, "-m", "tests.faults.simulation", "--tell", "7"],
            cwd=Path(__file__).parents[2],
            env=os.environ | {"PYTHONHASHSEED": hash_seed},
            capture_output=True,
            check=True,
        ).stdout

    first = story("1")
    assert b"FAULT" in first
    assert first == story("2")


def without_the_attempt_check(patch):
    on_ended = attempts.on_ended

    def believe_any_attempt(cluster, node, end):
        job = cluster.jobs.get(end.part[0])
        if job and (attempt := attempts.current(job)):
            end = replace(end, part=(job.id, attempt.number, end.part[2]))
        return on_ended(cluster, node, end)

    patch.setattr(attempts, "on_ended", believe_any_attempt)


def without_the_lease_margin(patch):
    patch.setattr(leases, "lease_margin", lambda lease: 0)


def without_commit_before_reply(patch):
    write = Engine._write

    def answer_at_once(engine, ticket):
        if isinstance(result := write(engine, ticket), bytes):
            ticket.answer(result)
        return result

    patch.setattr(Engine, "_write", answer_at_once)


def without_keeping_for_running_jobs(patch):
    patch.setattr(Balance, "left", lambda self, measure: self.caps[measure] - self.spent(measure))


def without_storing_what_is_spent(patch):
    patch.setattr(Budgets, "restore", lambda self, stored: None)


def without_class_limits(patch):
    patch.setattr(Gate, "excess", lambda *_: None)


def without_storing_what_workers_hold(patch):
    save = Executors.save_worker

    def forget_its_calls(executors, worker):
        save(executors, worker)
        executors._batch().records["worker", str(worker.job)] = replace(worker, held=())

    patch.setattr(Executors, "save_worker", forget_its_calls)


def violations(seeds):
    for seed in seeds:
        try:
            World(seed).run()
        except Violation as violation:
            yield str(violation)


@pytest.mark.parametrize(
    ("sabotage", "words"),
    [
        (without_the_attempt_check, "where nothing is booked for it"),
        (without_the_lease_margin, "where nothing is booked for it"),
        (without_commit_before_reply, "is not on disk"),
        (without_keeping_for_running_jobs, "could be overdrawn"),
        (without_storing_what_is_spent, "projects have been charged"),
        (without_class_limits, "class high runs"),
    ],
)
def test_a_missing_safeguard_is_caught(monkeypatch, sabotage, words):
    sabotage(monkeypatch)
    assert any(words in violation for violation in violations(range(SEEDS)))


def test_a_call_with_two_workers_is_caught(monkeypatch):
    without_storing_what_workers_hold(monkeypatch)
    seeds = filter(has_executor, range(2 * SEEDS))
    assert any("Calls: two have" in violation for violation in violations(seeds))
