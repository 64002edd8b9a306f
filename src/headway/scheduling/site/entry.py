"""Whose jobs a partition or a reservation takes, and how large."""

from collections.abc import Sequence

from headway.model.errors import Forbidden, Refused
from headway.model.jobs import Shape
from headway.model.nodes import Reservation
from headway.model.policy import NORMAL, PartitionConfig
from headway.model.text import counted


def _names(listed: Sequence[str], user: str, groups: Sequence[str]) -> bool:
    return not {"*", user, *(f"@{each}" for each in groups)}.isdisjoint(listed)


def _covers(listed: Sequence[str], accounts: Sequence[str]) -> bool:
    return not set(listed).isdisjoint(accounts)


def check_partition(
    partition: PartitionConfig,
    user: str,
    groups: Sequence[str],
    accounts: Sequence[str],
    shape: Shape,
    nodes: int,
) -> None:
    """`accounts` are its project and queue with their parents, `nodes` the fewest it needs."""
    name, hint = shape.partition, "Choose another with --partition."
    if partition.submit is not None and not _names(partition.submit, user, groups):
        raise Forbidden(f"{user} may not use partition {name}.", hint, "partition-forbidden")
    is_allowed = partition.accounts is None or _covers(partition.accounts, accounts)
    if not is_allowed or _covers(partition.deny_accounts, accounts):
        raise Forbidden(
            f"Partition {name} takes no jobs of {accounts[0]}.", hint, "queue-forbidden"
        )
    if (
        partition.classes is not None
        and (own := shape.service_class or NORMAL) not in partition.classes
    ):
        raise Forbidden(f"Partition {name} takes no jobs of class {own}.", hint, "class-forbidden")
    if not partition.min_nodes <= nodes <= (partition.max_nodes or nodes):
        bound = (
            f"at least {partition.min_nodes}"
            if nodes < partition.min_nodes
            else f"at most {partition.max_nodes}"
        )
        message = f"This job needs {counted(nodes, 'node')}, but partition {name} gives {bound}."
        raise Refused(message, hint, "node-count")


def may_use(
    reservation: Reservation, user: str, groups: Sequence[str], accounts: Sequence[str]
) -> bool:
    return _names(reservation.users, user, groups) or _covers(reservation.accounts, accounts)
