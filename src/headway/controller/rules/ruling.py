"""Put submissions and updates before the site's rule. The handler waits; nobody else does."""

from collections.abc import Iterable, Mapping, Sequence

from msgspec.structs import asdict, replace

from headway.cluster.jobs import submission, update
from headway.controller import estimates
from headway.controller.context import Context
from headway.controller.later import Later
from headway.controller.rules import proposals
from headway.controller.rules.runner import Verdict
from headway.controller.state import PersistentState
from headway.model import indices
from headway.model.errors import HeadwayError, Refused
from headway.model.jobs import LIVE, STARTED, Job
from headway.protocol.requests import Changes, Submission

_PATIENCE = 5.0  # after which the handler looks again; the runner answers within its own limit
_OWN = ("name", "comment", "priority", "queue")
_WHILE_RUNNING = (*_OWN, "time")
_MOST_NOTES = 10


def _verdicts(context: Context, jobs: Sequence[bytes]) -> dict[bytes, Verdict]:
    """Raises Later until all are there. A job may have changed while the request waited."""
    known: dict[bytes, Verdict] = context.memo.setdefault("verdicts", {})
    if (future := context.memo.get("ruling")) and future.done():
        known |= context.memo.pop("ruling").result()
    if missing := [each for each in jobs if each not in known]:
        if "ruling" not in context.memo:
            context.memo["ruling"] = context.state.rules.judge(
                context.cluster.config.rules, missing
            )
        raise Later(context.memo["ruling"].done, _PATIENCE, free=True)
    return known


def notes(texts: Iterable[str]) -> dict[str, list[str]]:
    """For a reply."""
    said = [each for each in dict.fromkeys(texts) if each]
    return {"notes": said[:_MOST_NOTES]} if said else {}


def on_submit(
    context: Context, jobs: Sequence[Submission], blobs: Mapping[str, bytes]
) -> list[tuple[Submission, str]]:
    """Each job as the rule leaves it, with its note."""
    config, user, jobs = context.cluster.config, context.user, estimates.filled(context, jobs)
    if not config.rules.file:
        return [(each, "") for each in jobs]
    groups = context.groups(user)
    jobs = [submission.with_project(context.cluster, each) for each in jobs]
    if "proposed" not in context.memo:
        for each in jobs:
            submission.checked_shape(each.shape)
        tasks = [indices.count(indices.parse(each.array)[0]) if each.array else 1 for each in jobs]
        scripts = [blobs.get(each.program.script) for each in jobs]
        context.memo["proposed"] = [
            proposals.proposal(context.cluster.scheduler, each, user, groups, count, script)
            for each, count, script in zip(jobs, tasks, scripts, strict=True)
        ]
    verdicts = _verdicts(context, context.memo["proposed"])
    ruled = []
    for asked, proposed in zip(jobs, context.memo["proposed"], strict=True):
        changes, note = proposals.changes_of(verdicts[proposed])
        own = {name: value for name in _OWN if (value := getattr(changes, name)) is not None}
        ruled.append((replace(asked, shape=update.changed(asked.shape, changes), **own), note))
    return ruled


def proposal_of(
    state: PersistentState, job: Job, groups: Sequence[str], script: bytes | None = None
) -> bytes:
    """Of an existing job, perhaps with another script."""
    array = (state.job(job.array_id) or job).array if job.array_id else job.array
    script = (script or state.blob(job.program.script)) if job.program.script else None
    tasks = indices.count(array.indices) if array else 1
    return proposals.proposal(state.cluster.scheduler, job, job.user, groups, tasks, script)


class OnUpdate:
    """The rule sees each job as the update would leave it, and its changes go on top."""

    def __init__(self, context: Context, changes: Changes, script: bytes | None = None) -> None:
        self._context, self._changes, self._script = context, changes, script
        self._verdicts: dict[bytes, Verdict] = {}
        self.notes: list[str] = []

    def ask(self, jobs: list[Job], ended: bool = False) -> None:
        """About every job that may be changed, before the first one is."""
        cluster = self._context.cluster
        if not cluster.config.rules.file:
            return
        live = [job for job in jobs if job.state in LIVE]
        live += [t for job in live if job.array for t in cluster.tasks[job.id].by_index.values()]
        if ended:
            live += [job for job in jobs if job.state not in LIVE]
            live += [
                t for job in jobs if job.array for t in self._context.state.ended_tasks(job.id)
            ]
        proposed = []
        for job in live:
            try:
                proposed.append(self._proposal(job))
            except HeadwayError:  # the update itself will say what is wrong
                continue
        self._verdicts = _verdicts(self._context, proposed)

    def _proposal(self, job: Job) -> bytes:
        context, changes = self._context, self._changes
        own = {name: value for name in _OWN if (value := getattr(changes, name)) is not None}
        after = replace(job, shape=update.changed(job.shape, changes), **own)
        return proposal_of(context.state, after, context.groups(job.user), self._script)

    def of(self, job: Job) -> tuple[Changes, str]:
        if not self._context.cluster.config.rules.file:
            return self._changes, ""
        if (verdict := self._verdicts.get(self._proposal(job))) is None:
            raise Refused(f"Job {job.label} is named twice.", "Update it by itself.", "named-twice")
        ruled, note = proposals.changes_of(verdict)
        self.notes.append(note)
        given = {name: value for name, value in asdict(ruled).items() if value is not None}
        given |= {"needs": self._changes.needs + ruled.needs, "labels": self._changes.labels}
        if job.array is None and job.state in STARTED:
            given = {name: given[name] for name in _WHILE_RUNNING if name in given}
        return replace(self._changes, **given), note
