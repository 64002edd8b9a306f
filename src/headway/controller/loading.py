"""Load a long queue a little in each turn, so that a restart keeps nobody waiting for it.

Jobs that a node or a client may speak of are loaded at once. Until the others have followed, ends
are recorded and submissions accepted, but no job starts, and requests that need them all wait.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice, takewhile
from typing import Any

from headway.cluster import recovery
from headway.cluster.jobs import dependencies
from headway.cluster.state import Cluster
from headway.cluster.watchers import FEW
from headway.controller.later import Later
from headway.controller.quarantine import Quarantine
from headway.controller.store.store import Store
from headway.model import indices
from headway.model.errors import Refused
from headway.model.jobs import Job
from headway.protocol import monitoring as m
from headway.protocol import requests as r

AT_ONCE = 2000  # so few are all loaded before the first turn
IN_A_TURN = 64
_NODES_SECONDS = 2.0  # for so long the nodes' return goes first, since it may need the same cores
_IDLE_SECONDS = 0.1
_PATIENCE = 100.0  # seconds; less than a client waits for any answer

_NEED_NO_QUEUE = (
    *(r.Status, r.Stop, r.ListNodes, r.ListPartitions, r.ListJobs, r.Show, r.ShowScript),
    *(m.FindJobs, m.ListTasks, m.TaskStates, m.ListLogs, m.ShowUse),
    *(r.StartStep, r.WaitStep, r.StopStep, r.Finish, r.Comment, r.Renew),
)


class Loader:
    def __init__(self, store: Store, cluster: Cluster, quarantine: Quarantine) -> None:
        self._store, self._cluster = store, cluster
        self.first = list(islice(quarantine.held(store.live_jobs()), AT_ONCE + 1))
        self.left = 0  # jobs that have yet to be loaded
        self._rest: Iterator[Job] = iter(())
        if len(self.first) > AT_ONCE:
            self.first = list(quarantine.held(store.live_jobs(only_urgent=True)))
            ids, last = {job.id for job in self.first}, cluster.last_job
            stored = takewhile(lambda job: job.id <= last, quarantine.held(store.live_jobs()))
            self._rest = (job for job in stored if job.id not in ids)
            self.left = store.count_live_jobs() - len(ids)
        # Arrays and tasks are never late, so only their long lists of dependencies can lag.
        self._unchecked = deque(
            job
            for job in self.first
            if job.after and (job.array_id is None or len(job.after) > FEW or _is_singleton(job))
        )
        cluster.scheduler.awaits_jobs = True
        self._yields_until = cluster.steady + _NODES_SECONDS

    @property
    def is_done(self) -> bool:
        return not self._cluster.scheduler.awaits_jobs

    def next_turn(self) -> float:
        """The steady time at which it wants to go on."""
        cluster = self._cluster
        yields = self.left > 0 and cluster.steady < self._yields_until
        if yields and not all(node.reachable for node in cluster.nodes.values()):
            return cluster.steady + _IDLE_SECONDS
        return cluster.steady

    def load_some(self, history: dependencies.History) -> None:
        cluster, unchecked, self.first = self._cluster, self._unchecked, []
        page = list(islice(self._rest, IN_A_TURN))
        for job in page:
            recovery.restore_waiting(cluster, job)
            if job.after:
                unchecked.append(job)
        self.left -= len(page)
        for _ in range(min(len(unchecked), AT_ONCE)):
            dependencies.recheck(cluster, unchecked.popleft(), history)
        if len(page) < IN_A_TURN and not unchecked:
            cluster.scheduler.awaits_jobs = False
            dependencies.judge_postponed(cluster)

    def hold_back(self, request: object, config: str, memo: dict[str, Any]) -> None:
        """Raises `Later` if the request must wait. `config` is the text in force."""
        if self.is_done or isinstance(request, _NEED_NO_QUEUE):
            return
        match request:
            case r.Submit(jobs) if self._passes_no_limit(len(jobs)):
                return
            case r.ApplyConfig(text) if text == config and not request.overrule:
                return
            case r.Wait(named) if self._are_at_hand(named):
                return
            case r.Cancel(select) if select.ids and self._are_at_hand(select.ids):
                return
        steady = self._cluster.steady
        if (left := memo.setdefault("loaded by", steady + _PATIENCE) - steady) > 0:
            raise Later(lambda: self.is_done, left, free=True)
        message = f"The controller has restarted, and has {self.left:,} jobs left to load."
        raise Refused(message, "Try again in a minute.", "loading")

    def _passes_no_limit(self, more: int) -> bool:
        """On the number of jobs, whoever's those are that have yet to be loaded."""
        cluster = self._cluster
        most = max(cluster.unfinished.values(), default=0) + self.left + more
        return not cluster.headcount and most <= cluster.config.cluster.max_jobs_per_user

    def _are_at_hand(self, references: Iterable[str]) -> bool:
        for number, _ in map(indices.parse_reference, references):
            job = None if number in self._cluster.jobs else self._store.job(number)
            if job and job.ended_at is None:
                return False
        return True


def _is_singleton(job: Job) -> bool:
    return any(each.kind == "alone" for each in job.after)
