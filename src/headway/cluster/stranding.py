"""Refuse a change of the configuration or the nodes after which a waiting job could never start."""

from collections.abc import Iterable

from headway.cluster.nodes import vacancies
from headway.cluster.state import Cluster
from headway.model.config import Config
from headway.model.errors import HeadwayError, Refused
from headway.model.jobs import Job, Shape, State
from headway.model.nodes import Node
from headway.model.policy import NORMAL
from headway.scheduling.resources.inventory import partitions_of


def check(cluster: Cluster, config: Config, nodes: Iterable[Node], hint: str) -> None:
    """Jobs that are held or dependent count. One that cannot start even now does not."""
    waiting: dict[tuple[str, Shape], Job] = {}
    for job in cluster.jobs.values():
        if job.array.waiting if job.array else job.state is State.PENDING:
            waiting.setdefault((job.user, job.shape), job)
    if not waiting:
        return
    trial = Cluster(config, cluster.now)
    for node in nodes:
        trial.nodes[node.name] = node
        trial.scheduler.set_node(node, cluster.now)
        trial.scheduler.report_load(node.name, cluster.loads.get(node.name), cluster.now)
    vacancies.declare(trial)
    for job in waiting.values():
        if (problem := _problem(trial, job)) and not _problem(cluster, job):
            message = f"Job {job.label} is waiting, and could then never start. {problem.message}"
            raise Refused(message, hint, "in-use")


def check_terms(cluster: Cluster, config: Config) -> None:
    """Refuse to drop a partition, a project or a service class that still has jobs."""
    projects = cluster.config.projects.keys() - config.projects.keys()
    classes = cluster.config.classes.keys() - config.classes.keys() - {NORMAL}
    partitions = partitions_of(cluster.config)[0].keys() - partitions_of(config)[0].keys()
    for job in (job for jobs in cluster.on_node.values() if partitions for job in jobs.values()):
        if job.shape.partition in partitions:
            message = (
                f"This would drop partition {job.shape.partition}, where job {job.label} runs."
            )
            raise Refused(message, "Drain it, and wait for its jobs to end.", "in-use")
    for job in cluster.jobs.values() if projects or classes else ():
        shape = job.shape
        if shape.project in projects or shape.service_class in classes:
            is_project = shape.project in projects
            what = f"project {shape.project}" if is_project else f"class {shape.service_class}"
            hint = "Keep it until its jobs have ended, or move or cancel them first."
            raise Refused(
                f"This would drop {what}, which still has job {job.label}.", hint, "in-use"
            )


def _problem(cluster: Cluster, job: Job) -> HeadwayError | None:
    try:
        cluster.scheduler.check_possible(job.user, job.shape)
        vacancies.check_time(cluster, job.user, job.shape)
    except HeadwayError as error:
        return error
    return None
