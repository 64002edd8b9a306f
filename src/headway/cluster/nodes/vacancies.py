"""Nodes that a provider could start. The scheduler knows each as a node that does not answer.

So they count at submission, and partitions, attributes and `--on` can name them.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from headway.cluster.state import Cluster
from headway.model import units
from headway.model.errors import Refused
from headway.model.jobs import Shape
from headway.model.nodes import Node

_FIRST_NUMBER = 2**40  # a cluster's own nodes come first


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


def admit(
    cluster: Cluster, user: str, groups: Sequence[str], asked: str, shape: Shape
) -> tuple[str, Shape]:
    """As `Scheduler.admit`, but a provider's nodes count only if they live long enough."""
    queue, shape = cluster.scheduler.admit(user, groups, asked, shape, cluster.now)
    if not (shape.time and cluster.longest_job):
        return queue, shape
    padding = cluster.config.scheduler.padding
    brief = {name: t for name, t in cluster.longest_job.items() if t < shape.time + padding}
    if brief:
        names = [name for name, each in cluster.vacancies.items() if each.provider in brief]
        elsewhere = replace(shape, exclude=(*shape.exclude, *names))
        try:
            if not set(shape.include).isdisjoint(names):
                raise Refused("It names such a node.")
            cluster.scheduler.admit(user, groups, asked, elsewhere, cluster.now)
        except Refused:
            provider = max(brief, key=brief.__getitem__)
            raise Refused(
                f"This job asks for {units.format_duration(shape.time)}, but a node of provider "
                f"{provider} has time for at most "
                f"{units.format_duration(max(0, brief[provider] - padding))}.",
                f"Ask for less with --time, or raise providers.{provider}.time.",
                "over-time-limit",
            ) from None
    return queue, shape
