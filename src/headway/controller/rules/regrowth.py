"""Put jobs that have grown for a retry before the site's rule. They wait until it has answered."""

from concurrent.futures import Future
from itertools import islice

from msgspec.structs import replace

from headway.cluster.jobs import actions, queueing, update
from headway.controller import groups
from headway.controller.later import Later
from headway.controller.rules import proposals, ruling
from headway.controller.rules.runner import Verdict
from headway.controller.state import PersistentState
from headway.controller.store.database import StoreFailed
from headway.model.errors import HeadwayError
from headway.model.jobs import Job, State
from headway.protocol.requests import Changes

_AT_A_GO = 100


class Regrowth:
    def __init__(self) -> None:
        self._asked: Future[dict[bytes, Verdict]] | None = None

    def review(self, state: PersistentState) -> None:
        """Verdicts go by what a job asks for, so one that changes meanwhile is judged afresh."""
        if self._asked and not self._asked.done():
            return
        cluster, missing = state.cluster, []
        verdicts, self._asked = self._asked.result() if self._asked else {}, None
        for number in list(islice(cluster.unjudged, 2 * _AT_A_GO)):
            if (job := cluster.jobs.get(number)) is None:
                cluster.unjudged.remove(number)
                continue
            try:
                if proposed := _judge(state, job, verdicts):
                    missing.append(proposed)
            except Later:  # for its user's groups
                continue
            except StoreFailed:
                raise
            except HeadwayError as error:
                _give_up(state, job, error)
        if missing:
            self._asked = state.rules.judge(cluster.config.rules, missing[:_AT_A_GO])


def _judge(state: PersistentState, job: Job, verdicts: dict[bytes, Verdict]) -> bytes | None:
    """Lets the job go on, or gives the question that the rule has yet to answer."""
    cluster = state.cluster
    if cluster.config.rules.file:
        own = groups.of(job.user, cluster.now)
        if (proposed := ruling.proposal_of(state, job, own)) not in verdicts:
            return proposed
        changes, note = proposals.changes_of(verdicts[proposed])
        if changes != Changes():
            update.update(cluster, job, changes, own, {}, by_operator=False)
        job.note = note or job.note
    job.rules = replace(job.rules, unjudged=False)
    cluster.unjudged.remove(job.id)
    queueing.refresh(cluster, job)
    return None


def _give_up(state: PersistentState, job: Job, error: HeadwayError) -> None:
    """It keeps the cause of its last attempt's end. A requeue puts it before the rule again."""
    last = job.attempts[-1].outcome
    assert last is not None
    job.note = error.message
    message = f"{last.message} The submit rule allows it no more, so it is not run again."
    actions.cancel(state.cluster, job, replace(last, state=State.CANCELLED, message=message))
