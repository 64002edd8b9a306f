"""Requests about reservations."""

from headway.cluster.nodes import reservations, service
from headway.controller.context import Context
from headway.model.errors import Forbidden
from headway.model.nodes import Reservation
from headway.protocol.requests import ChangeReservation, Free, ListReservations, Reserve, Take


def reserve(context: Context, request: Reserve) -> object:
    is_special = request.accounts or request.repeats or request.force or request.overlap
    if not request.leased or request.starts_at or request.users is not None or is_special:
        context.check_operator("reserve nodes for a window of time, or for others")
    elif not context.is_operator and not context.cluster.config.cluster.users_may_reserve:
        hint = "An operator can set users_may_reserve under [cluster] in headway.toml."
        raise Forbidden("Only operators can reserve nodes on this cluster.", hint, "not-operator")
    reservation = reservations.reserve(context.cluster, context.user, request)
    return _view(reservation) | {"lease": float(context.cluster.config.cluster.client_lease)}


def change(context: Context, request: ChangeReservation) -> object:
    reservation = reservations.find(context.cluster, request.reservation)
    reservations.change(context.cluster, reservation, request)
    return _view(reservation)


def take(context: Context, request: Take) -> object:
    reservation = _own(context, request.reservation)
    taken = reservations.take(context.cluster, reservation, request.count)
    return {"nodes": taken, "remaining": len(reservation.nodes) - reservation.taken}


def free(context: Context, request: Free) -> object:
    """Freeing twice is harmless."""
    cluster = context.cluster
    if request.reservation not in cluster.reservations and (
        0 < request.reservation <= cluster.last_reservation
    ):
        return {}
    reservation = _own(context, request.reservation)
    if request.main_dead:
        main = cluster.nodes[reservation.nodes[0]]
        reason = f"found dead by the holder of reservation {reservation.id}"
        if context.is_operator:
            service.take_down(cluster, main, reason, context.user, force=False)
        else:
            service.report_failed(cluster, main, context.user, reason, trusted=False)
    reservations.free(cluster, reservation, "was freed")
    return {}


def list_reservations(context: Context, request: ListReservations) -> object:
    cluster = context.cluster
    return {
        "reservations": [_view(each) for each in cluster.reservations.values()],
        "available": cluster.scheduler.available_nodes(context.user, cluster.now),
    }


def _own(context: Context, number: int) -> Reservation:
    reservation = reservations.find(context.cluster, number)
    if reservation.owner != context.user and not context.is_operator:
        raise Forbidden(f"Reservation {number} belongs to {reservation.owner}.", code="not-owner")
    return reservation


def _view(reservation: Reservation) -> dict[str, object]:
    return {
        "id": reservation.id,
        "name": reservation.name,
        "owner": reservation.owner,
        "nodes": reservation.nodes,
        "remaining": len(reservation.nodes) - reservation.taken,
        "users": reservation.users,
        "starts_at": reservation.starts_at,
        "ends_at": reservation.ends_at,
        "leased": reservation.leased,
        "accounts": reservation.accounts,
        "repeats": reservation.repeats,
    }
