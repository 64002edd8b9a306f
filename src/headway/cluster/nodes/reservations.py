"""Reservations: whole nodes set aside, now under a lease or for a window of time."""

import math
from collections.abc import Iterable

from headway.cluster.jobs import actions
from headway.cluster.nodes import membership
from headway.cluster.state import Cluster
from headway.model.errors import Invalid, NotFound, Refused
from headway.model.jobs import Outcome, State
from headway.model.nodes import Reservation
from headway.model.text import counted
from headway.protocol.requests import ChangeReservation, Reserve

_LEAST_REPEAT = 60  # seconds


def find(cluster: Cluster, number: int) -> Reservation:
    if number not in cluster.reservations:
        message = f"There is no reservation {number}; it may have been freed or have lapsed."
        raise NotFound(message, code="unknown-reservation")
    return cluster.reservations[number]


def reserve(cluster: Cluster, user: str, asked: Reserve) -> Reservation:
    among = [membership.find(cluster, name).name for name in dict.fromkeys(asked.on)]
    count = asked.count or len(among)
    if not count:
        raise Invalid("A reservation needs a number of nodes, or their names.", code="no-nodes")
    if not asked.seconds and not asked.leased:
        hint = "Give it a length, so that it cannot be forgotten."
        raise Invalid("This reservation would never end.", hint, "endless-reservation")
    starts_at = max(asked.starts_at or 0, cluster.now)
    ends_at = starts_at + asked.seconds if asked.seconds else None
    _check_repeats(asked.repeats, asked.seconds)
    if asked.force or asked.overlap:
        taken = set() if asked.overlap else _reserved(cluster, starts_at, ends_at)
        picked = _least_busy(cluster, among or cluster.nodes, taken, count)
    else:
        picked = cluster.scheduler.pick_for_reservation(
            count, among, starts_at, ends_at, user, cluster.now
        )
    cluster.last_reservation += 1
    users = (user,) if asked.users is None else asked.users
    reservation = Reservation(
        cluster.last_reservation, user, tuple(picked), starts_at, ends_at, asked.name, users
    )
    reservation.leased, reservation.accounts = asked.leased, asked.accounts
    reservation.repeats = asked.repeats
    register(cluster, reservation)
    cluster.out.reservations[reservation.id] = reservation
    return reservation


def change(cluster: Cluster, reservation: Reservation, asked: ChangeReservation) -> None:
    """Jobs that are on its nodes run on, be they its own or not."""
    starts_at = reservation.starts_at if asked.starts_at is None else asked.starts_at
    length = asked.seconds or (reservation.ends_at and reservation.ends_at - reservation.starts_at)
    ends_at = starts_at + length if length else None
    if ends_at is not None and ends_at <= cluster.now:
        raise Invalid("This reservation would be over already.", code="bad-reservation")
    repeats = reservation.repeats if asked.repeats is None else asked.repeats
    _check_repeats(repeats, length)
    nodes = [
        membership.find(cluster, name).name for name in dict.fromkeys(asked.on or reservation.nodes)
    ]
    count = asked.count or len(nodes)
    taken = _reserved(cluster, starts_at, ends_at, reservation.id)
    if asked.overlap:
        taken = set()
    else:  # an overlap that it has already is no news
        taken -= _reserved(
            cluster, reservation.starts_at, reservation.ends_at, reservation.id
        ).intersection(reservation.nodes)
    kept = nodes[:count]
    _least_busy(cluster, kept, taken, len(kept))
    more = _least_busy(cluster, cluster.nodes, taken | {*kept}, count - len(kept))
    reservation.nodes, reservation.repeats = (*kept, *more), repeats
    reservation.starts_at, reservation.ends_at = starts_at, ends_at
    reservation.users = reservation.users if asked.users is None else asked.users
    reservation.accounts = reservation.accounts if asked.accounts is None else asked.accounts
    _moved(cluster, reservation)


def _moved(cluster: Cluster, reservation: Reservation) -> None:
    cluster.scheduler.set_reservation(reservation, cluster.now)
    cluster.out.reservations[reservation.id] = reservation


def _check_repeats(repeats: float, length: float | None) -> None:
    if repeats and not (length and max(length, _LEAST_REPEAT) <= repeats):
        message = "A reservation repeats after a minute at the soonest, and not before its end."
        raise Invalid(message, code="bad-reservation")


def _reserved(cluster: Cluster, start: float, end: float | None, but: int = 0) -> set[str]:
    return {
        name
        for each in cluster.reservations.values()
        if each.id != but
        and each.starts_at < (end or math.inf)
        and start < (each.ends_at or math.inf)
        for name in each.nodes
    }


def _least_busy(cluster: Cluster, among: Iterable[str], taken: set[str], count: int) -> list[str]:
    free = sorted((n for n in among if n not in taken), key=lambda n: len(cluster.on_node[n]))
    if len(free) < count:
        message = f"The reservation needs {counted(count, 'node')}, but others leave {len(free):,}."
        raise Refused(message, "Ask for fewer nodes, or for another window.", "too-few-nodes")
    return free[:count]


def register(cluster: Cluster, reservation: Reservation) -> None:
    cluster.reservations[reservation.id] = reservation
    cluster.scheduler.set_reservation(reservation, cluster.now)
    if reservation.leased:
        cluster.attach(("reservation", reservation.id, 0))


def take(cluster: Cluster, reservation: Reservation, count: int) -> tuple[str, ...]:
    left = reservation.nodes[reservation.taken :]
    if count > len(left):
        message = (
            f"Reservation {reservation.id} has only {counted(len(left), 'node')} left to take."
        )
        raise Refused(message, code="too-few-nodes")
    reservation.taken += count
    cluster.out.reservations[reservation.id] = reservation
    return left[:count]


def free(cluster: Cluster, reservation: Reservation, why: str) -> None:
    """Give the nodes back, and cancel the jobs that were to run on them."""
    outcome = Outcome(State.CANCELLED, "cancelled", f"Reservation {reservation.id} {why}.")
    for job in [job for job in cluster.jobs.values() if job.shape.reservation == reservation.id]:
        if job.id in cluster.jobs:
            actions.cancel(cluster, job, outcome)
    del cluster.reservations[reservation.id]
    cluster.clients.pop(("reservation", reservation.id, 0), None)
    cluster.scheduler.remove_reservation(reservation.id, cluster.now)
    cluster.out.reservations[reservation.id] = None


def sweep(cluster: Cluster) -> None:
    for reservation in list(cluster.reservations.values()):
        if reservation.ends_at is not None and reservation.ends_at <= cluster.now:
            if reservation.repeats:
                _repeat(cluster, reservation)
            else:
                free(cluster, reservation, "has ended")


def _repeat(cluster: Cluster, reservation: Reservation) -> None:
    """Its jobs that run are ended, and those that wait stay for the next window."""
    assert reservation.ends_at is not None
    outcome = Outcome(State.CANCELLED, "cancelled", f"Reservation {reservation.id} has ended.")
    for name in reservation.nodes:
        for job in list(cluster.on_node.get(name, {}).values()):
            if job.shape.reservation == reservation.id and job.id in cluster.jobs:
                actions.cancel(cluster, job, outcome)
    laps = 1 + (cluster.now - reservation.ends_at) // reservation.repeats
    reservation.starts_at += laps * reservation.repeats
    reservation.ends_at += laps * reservation.repeats
    _moved(cluster, reservation)
