"""What the controller has met a fault over, so that the fault does not keep it from all else."""

import math
from collections.abc import Hashable, Iterable, Iterator

from headway.cluster.jobs import actions
from headway.cluster.nodes import service
from headway.cluster.state import Cluster
from headway.controller.later import Later
from headway.model.jobs import Job
from headway.protocol import link
from headway.scheduling.blame import blamed

Subject = tuple[str, type, object]  # a node, a kind of report, and the part that it is about

_LEAST_CALM, _MOST_CALM = 10.0, 60.0  # seconds; nodes need a heartbeat to come back
_CALM_PER_RELOAD = 4
_REMEMBERED_SECONDS = 600.0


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


class Repeats:
    """Each fault costs a reload, during which no job starts. So a script that tries its request
    again and again would stop the cluster, and such requests wait until that has run for a while.

    A `kind` stands for one user's requests of one type.
    """

    def __init__(self) -> None:
        self.last_at: dict[Hashable, float] = {}  # each kind's latest fault, on the steady clock
        self._repeating: set[Hashable] = set()
        self._calm_until = 0.0

    def note(self, kind: Hashable, steady: float) -> None:
        if kind in self.last_at:
            self._repeating.add(kind)
        self.last_at[kind], self._calm_until = steady, math.inf

    def loaded(self, steady: float) -> None:
        """In each turn in which jobs can start."""
        if self._calm_until == math.inf:
            calm = _CALM_PER_RELOAD * (steady - max(self.last_at.values()))
            self._calm_until = steady + min(max(calm, _LEAST_CALM), _MOST_CALM)
        elif self.last_at and steady > self._calm_until + _REMEMBERED_SECONDS:
            self.last_at, self._repeating = {}, set()

    def hold_back(self, kind: Hashable, steady: float) -> None:
        if kind in self._repeating and steady < self._calm_until:
            raise Later(lambda: False, min(self._calm_until - steady, _LEAST_CALM), free=True)
