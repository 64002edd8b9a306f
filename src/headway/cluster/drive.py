"""What a driver calls after each batch of events: timers, dependencies, and one scheduling pass."""

import math
from contextlib import suppress
from heapq import heappop

from headway.cluster import notices, stranding
from headway.cluster.jobs import (
    actions,
    attempts,
    deadlines,
    dependencies,
    prefetch,
    queueing,
    runs,
    suspension,
)
from headway.cluster.nodes import health, leases, reports, reservations, vacancies
from headway.cluster.site import charging, headcount
from headway.cluster.state import Cluster, sensors_by_node
from headway.model.config import Config
from headway.model.errors import Refused
from headway.model.jobs import Allocation, Job, Outcome, State
from headway.scheduling.blame import blame
from headway.scheduling.decisions import Preemption

SWEEP_SECONDS = 0.5  # of the steady clock, between looks at the leases


def advance(cluster: Cluster) -> list[Job]:
    """Bring the cluster up to its clocks. Gives the jobs that this has started."""
    now, timers = cluster.now, cluster.timers
    while timers and timers[0][0] <= now:
        job = cluster.jobs.get(heappop(timers)[1])
        if job is not None and job.deadline is not None:
            deadlines.enforce(cluster, job)
        if job is not None and job.id in cluster.jobs and (job.begin or 0) <= now:
            queueing.refresh(cluster, job)
    if cluster.steady - cluster.swept_at >= SWEEP_SECONDS:
        cluster.swept_at = cluster.steady
        leases.sweep(cluster)
        health.sweep(cluster)
        if not cluster.scheduler.awaits_jobs:  # a reservation's end takes all its jobs along
            reservations.sweep(cluster)
        notices.sweep(cluster)
        _drop_vanished_clients(cluster)
    if cluster.config.projects:
        charging.turn(cluster)
    started: list[Job] = []

    def start(job: Job, slices: Allocation) -> Job:
        try:
            started.append(attempts.start(cluster, job, slices))
        except Exception as error:
            blame(error, job)
            raise
        return started[-1]

    if cluster.suspended:
        suspension.review(cluster)
    while True:  # again only if a start has met some job's dependency, or CPUs were lent
        if cluster.news:
            dependencies.spread_news(cluster)
        if cluster.stopping:
            return started
        has_lent = False
        for preemption in cluster.scheduler.schedule(now, start):
            has_lent |= _preempt(cluster, preemption)
        if not (cluster.news or has_lent):
            break
    if cluster.prefetches or cluster.slots:
        prefetch.top_up(cluster, started)
    return started


def _preempt(cluster: Cluster, order: Preemption) -> bool:
    """True if the victim's CPUs are free at once."""
    victim, claimant = order.victim, order.claimant
    message = f"It made way for job {claimant.label} of {claimant.user} in {claimant.queue}."
    if cluster.config.cluster.private_jobs:
        message = "It made way for another job."
    if cluster.config.preemption.mode == "suspend":
        with suppress(Refused):
            suspension.check(cluster, victim)
            suspension.suspend(cluster, victim, message, claimant.id)
            return True
    if victim.rules.rerun or order.firm:
        attempts.stop(cluster, victim, Outcome(State.CANCELLED, "preempted", message), order.grace)
    return False


def next_wakeup(cluster: Cluster) -> float | None:
    """When `advance` is next due if nothing happens. Leases need it every SWEEP_SECONDS besides."""
    due = None if cluster.stopping else cluster.scheduler.wake_at
    if cluster.config.projects and cluster.jobs:
        due = min(charging.next_turn(cluster), math.inf if due is None else due)
    if cluster.timers and (due is None or cluster.timers[0][0] < due):
        return cluster.timers[0][0]
    return due


def _drop_vanished_clients(cluster: Cluster) -> None:
    outcome = Outcome(State.CANCELLED, "client-lost", "Its attached client vanished.")
    for held in [held for held, lapses in cluster.clients.items() if lapses < cluster.steady]:
        kind, number, step_number = held
        if kind == "step" and number in cluster.suspended:  # and so is its client
            cluster.attach(held)
            continue
        if kind == "reservation" and cluster.scheduler.awaits_jobs:
            continue
        del cluster.clients[held]
        if kind == "reservation":
            reservations.free(cluster, cluster.reservations[number], "lost its client")
        elif job := cluster.jobs.get(number):
            if kind == "job":
                actions.cancel(cluster, job, outcome)
            elif step := cluster.steps.get(number, {}).get(step_number):
                runs.stop(cluster, job, step, outcome)


def configure(cluster: Cluster, config: Config) -> None:
    stranding.check_terms(cluster, config)
    if cluster.scheduler.amend(config):
        cluster.config = config
        cluster.headcount = cluster.headcount and cluster.headcount.under(config)
        cluster.headcount = cluster.headcount or headcount.for_policy(config, cluster.jobs.values())
        return
    sensors = sensors_by_node(config)
    hint = "Keep it as it is until the job has started, or update or cancel the job first."
    stranding.check(cluster, config, cluster.nodes.values(), hint)
    cluster.scheduler.configure(config, cluster.now)
    cluster.config, cluster.sensors = config, sensors
    cluster.headcount = headcount.for_policy(config, cluster.jobs.values())
    charging.keep_afresh(cluster)
    vacancies.declare(cluster)
    for node in cluster.nodes.values():
        cluster.out.orders[node.name].append(reports.settings_for(cluster, node))
