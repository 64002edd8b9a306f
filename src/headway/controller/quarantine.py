"""The jobs and reports over which the controller has met a fault, so that it meets it only once."""

from collections.abc import Iterable, Iterator

from headway.cluster.jobs import actions
from headway.cluster.nodes import service
from headway.cluster.state import Cluster
from headway.model.jobs import Job
from headway.protocol import link
from headway.scheduling.blame import blamed

Subject = tuple[str, type, object]  # a node, a kind of report, and the part that it is about


def subject_of(node: str, report: link.Report) -> Subject:
    return node, type(report), getattr(report, "part", None)


class Quarantine:
    """Outlives the reloading of the state, which would otherwise bring the fault straight back."""

    def __init__(self) -> None:
        self._jobs: dict[int, str] = {}  # to be held, with the fault
        self._nodes: dict[str, str] = {}  # to be drained
        self._reports: set[Subject] = set()

    def note(self, error: Exception, fault: str) -> bool:
        """False if nothing new is to blame."""
        if (subject := blamed(error, tuple)) and subject not in self._reports:
            self._reports.add(subject)
            self._nodes[subject[0]] = fault
            return True
        if (job := blamed(error, Job)) and job.real_id not in self._jobs:
            self._jobs[job.real_id] = fault
            return True
        return False

    def held(self, jobs: Iterable[Job]) -> Iterator[Job]:
        """For jobs that are being loaded, before the scheduler sees them."""
        for job in jobs:
            if job.id in self._jobs:
                job.held = True
            yield job

    def apply(self, cluster: Cluster) -> None:
        """Before each pass, until `stored`."""
        for number, fault in self._jobs.items():
            if job := cluster.jobs.get(number):
                actions.set_aside(cluster, job, fault)
        for name, fault in self._nodes.items():
            if node := cluster.nodes.get(name):
                service.set_aside(cluster, node, f"{fault} It was over a report from this node.")

    def stored(self) -> None:
        self._jobs.clear()
        self._nodes.clear()

    def ignores(self, cluster: Cluster, node: str, report: link.Report) -> bool:
        """Whether the report is like one that raised a fault. Resuming its node tries it again."""
        if not self._reports or (subject := subject_of(node, report)) not in self._reports:
            return False
        if node not in self._nodes and cluster.nodes[node].service == "open":
            self._reports.discard(subject)
        return subject in self._reports
