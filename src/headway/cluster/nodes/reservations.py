"""Reservations: whole nodes set aside, now under a lease or for a window of time."""

from headway.cluster.jobs import actions
from headway.cluster.nodes import membership
from headway.cluster.state import Cluster
from headway.model.errors import Invalid, NotFound, Refused
from headway.model.jobs import Outcome, State
from headway.model.nodes import Reservation
from headway.model.text import counted
from headway.protocol.requests import Reserve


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
    picked = cluster.scheduler.pick_for_reservation(
        count, among, starts_at, ends_at, user, cluster.now
    )
    cluster.last_reservation += 1
    users = (user,) if asked.users is None else asked.users
    reservation = Reservation(
        cluster.last_reservation, user, tuple(picked), starts_at, ends_at, asked.name, users
    )
    reservation.leased = asked.leased
    register(cluster, reservation)
    cluster.out.reservations[reservation.id] = reservation
    return reservation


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
            free(cluster, reservation, "has ended")
