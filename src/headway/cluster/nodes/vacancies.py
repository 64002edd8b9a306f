"""Nodes that a provider could start. The scheduler knows each as a node that does not answer.

So they count at submission, and partitions, attributes and `--on` can name them.
"""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from headway.cluster.state import Cluster
from headway.model import units
from headway.model.errors import Invalid, Refused
from headway.model.jobs import Attempt, Job, Outcome, Shape, State
from headway.model.nodes import Node

_FIRST_NUMBER = 2**40  # a cluster's own nodes come first
_FRESH_PART = 0.9  # of an allocation's time: a node with so much left is as good as a new one

_MOST_CHOICES = 16


def declare(cluster: Cluster) -> None:
    """After the configuration has changed."""
    before, cluster.vacancies, cluster.longest_job = cluster.vacancies, {}, {}
    for provider, config in cluster.config.providers.items():
        terms = config.terms
        for name in config.node_names(provider):
            number = _FIRST_NUMBER + len(cluster.vacancies)
            # Ended already, or a reservation for later could pick it.
            cluster.vacancies[name] = Node(
                name, terms.hardware, number, ends_at=0.0, provider=provider
            )
        if terms.longest_job and config.max:
            cluster.longest_job[provider] = terms.longest_job
    for name in before:
        if name not in cluster.vacancies and name not in cluster.nodes:
            cluster.scheduler.remove_node(name, cluster.now)
    for name, vacancy in cluster.vacancies.items():
        if name not in cluster.nodes:
            cluster.scheduler.set_node(vacancy, cluster.now)


def forget(cluster: Cluster, name: str) -> None:
    """Tell the scheduler that a node has left the cluster."""
    if vacancy := cluster.vacancies.get(name):
        cluster.scheduler.report_load(name, None, cluster.now)
        cluster.scheduler.set_node(vacancy, cluster.now)
    else:
        cluster.scheduler.remove_node(name, cluster.now)


def admit_each(
    cluster: Cluster, user: str, groups: Sequence[str], asked: str, shapes: Iterable[Shape]
) -> tuple[str, tuple[Shape, ...]]:
    """A shape may name several partitions, with commas. Those where it could never run drop out."""
    admitted, refusals = {}, []
    for shape in shapes:
        if len(names := dict.fromkeys(map(str.strip, shape.partition.split(",")))) > _MOST_CHOICES:
            message = f"A job can wait in at most {_MOST_CHOICES} partitions."
            raise Invalid(message, code="bad-shape")
        for name in names:
            try:
                queue, each = admit(cluster, user, groups, asked, replace(shape, partition=name))
                admitted[each] = queue
            except Refused as refusal:
                if refusal.code == "unknown-partition":
                    raise
                refusals.append(refusal)
    if not admitted:
        raise refusals[0]
    return queue, tuple(admitted)


def admit(
    cluster: Cluster, user: str, groups: Sequence[str], asked: str, shape: Shape
) -> tuple[str, Shape]:
    """As `Scheduler.admit`, but a provider's nodes count only if they live long enough."""
    queue, shape = cluster.scheduler.admit(user, groups, asked, shape, cluster.now)
    if cluster.longest_job:
        check_time(cluster, user, shape)
    return queue, shape


def check_time(cluster: Cluster, user: str, shape: Shape) -> None:
    """Refuse a job that fits only on borrowed nodes which would go before it is done."""
    padding = cluster.config.scheduler.padding if shape.time else 0
    seconds = shape.time or shape.least_stay
    brief = {name: t for name, t in cluster.longest_job.items() if t < seconds + padding}
    if not brief:
        return
    names = [name for name, each in cluster.vacancies.items() if each.provider in brief]
    try:
        if not set(shape.include).isdisjoint(names):
            raise Refused("It names such a node.")
        cluster.scheduler.check_possible(user, replace(shape, exclude=(*shape.exclude, *names)))
    except Refused:
        provider = max(brief, key=brief.__getitem__)
        raise Refused(
            f"This job asks for {units.format_duration(seconds)}, but a node of provider "
            f"{provider} has time for at most "
            f"{units.format_duration(max(0, brief[provider] - padding))}.",
            f"Ask for less with --time, or raise providers.{provider}.time.",
            "over-time-limit",
        ) from None


def after_loss(cluster: Cluster, job: Job, attempt: Attempt) -> Outcome | None:
    """Keep a job without a limit off nodes that would go as soon as the one it has just outlasted.

    If there are no others, this gives the job's end.
    """
    nodes = (cluster.nodes.get(each.node) for each in attempt.slices)
    expired = next((node for node in nodes if node and _has_expired(cluster, node)), None)
    if job.shape.time or expired is None or expired.provider not in cluster.longest_job:
        return None
    provider, had = expired.provider, (expired.ends_at or 0) - attempt.started_at
    longest = cluster.longest_job[provider]
    fresh = _FRESH_PART * longest
    shape = replace(job.shape, least_stay=fresh if had < fresh - 1 else max(had, longest) + 1)
    try:
        check_time(cluster, job.user, shape)
    except Refused:
        message = (
            f"It was still running after {units.format_duration(had)}, when its allocation from "
            f"provider {provider} ended, and no node could give it longer."
        )
        return Outcome(State.TIMEOUT, "allocation-ended", message)
    job.shape = shape
    return None


def _has_expired(cluster: Cluster, node: Node) -> bool:
    """Whether it was there until its time was up, and was not lost before."""
    if node.ends_at is None or node.ends_at > cluster.now + 1:
        return False
    heard_at = cluster.now - (cluster.steady - cluster.heard.get(node.name, 0.0))
    return heard_at + cluster.config.cluster.node_timeout >= node.ends_at
