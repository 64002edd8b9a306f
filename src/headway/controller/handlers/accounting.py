"""What has been booked and used over a period: of the jobs that are kept, and of those pruned."""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Generator
from functools import cache
from typing import Any

from msgspec.structs import replace

from headway.controller.context import Context
from headway.controller.index import sums
from headway.controller.store import totals
from headway.model.jobs import WHOLE_GPU, Job
from headway.model.site import figures, periods
from headway.model.site.figures import Figures, Key
from headway.protocol.accounting import Report
from headway.protocol.requests import Selector, Usage

_KEYS = ("user", "project", "queue", "service_class")  # as in a Key
_OF_USAGE = ("cpu_hours", "gpu_hours", "memory_gb_hours", "cpu_efficiency", "memory_efficiency")


class _Survey:
    """Sums by period and key. Only the part of an attempt that falls in a period counts there."""

    def __init__(self, context: Context, request: Report) -> None:
        self._context, self._request, self._now = context, request, context.cluster.now
        self.until = min(request.until or self._now, self._now)
        self.sums: defaultdict[tuple[int, Key], Figures] = defaultdict(Figures)
        self.begun_earlier: Counter[Key] = Counter()  # jobs that ran then, but began before
        self.wasteful: list[tuple[float, int, dict[str, Any]]] = []  # a heap
        self._capacity = context.state.monitor.census()[1]
        if not context.sees_all:
            context.groups(context.user)  # any waiting comes before the work
        self._wanted: Callable[[Key], bool] = cache(self._is_wanted)

    def _is_wanted(self, key: Key) -> bool:
        context, request, (user, project, queue, _) = self._context, self._request, key
        lineage = {project, *context.cluster.config.lineage(project)}
        return (
            (not request.users or user in request.users)
            and (not request.projects or not lineage.isdisjoint(request.projects))
            and (not request.queues or any(f"{queue}.".startswith(f"{q}.") for q in request.queues))
            and (context.sees_all or user == context.user or context.oversees(queue, project))
        )

    def run(self) -> Generator[None, None, None]:
        """Nothing is pruned while a question is being answered, so no job is counted twice."""
        request, store = self._request, self._context.state.store
        select, cursor = Selector(users=request.users), None
        while page := store.page(select, None, request.since, True, cursor, False, 200):
            cursor = page[-1].id
            for job in page:
                if job.attempts and self._wanted(key := figures.key_of(job)):
                    self._add(job, key)
            yield
        yield from self._add_pruned()

    def run_by_days(self) -> Generator[None, None, None]:
        state, request, live = self._context.state, self._request, self._context.cluster.jobs
        database, first = state.store.database, periods.day_of(request.since)
        yield from state.index.require()
        for key, found in sums.between(database, first, periods.day_of(self._now)).items():
            if self._wanted(key):
                self.sums[0, key] = found
        running = [(job, job.attempts[-1]) for job in map(live.__getitem__, state.monitor.running)]
        for place, (job, attempt) in enumerate(running, 1):
            if self._wanted(key := figures.key_of(job)):
                for _, seconds in figures.spans(attempt, None, request.since, self.until):
                    self.sums[0, key].add_run(attempt, seconds, self._now)
            if place % 200 == 0:
                yield
        yield from self._add_pruned()
        if request.wasteful:
            ids = yield from sums.most_idle(database, first, request.wasteful, self._wanted)
            for job in state.store.jobs(ids):
                self._judge(job, figures.key_of(job))

    def _add_pruned(self) -> Generator[None, None, None]:
        request, store = self._request, self._context.state.store
        first, last = periods.day_of(request.since), math.ceil(self.until / periods.DAY) - 1
        for rows in totals.pages(store.database, first, last):
            for day, key, found in rows:
                if self._wanted(key):
                    self.sums[self._period_of(day), key].add(found)
            yield

    def _period_of(self, day: int) -> int:
        return periods.bounds(self._request.period, day)[0] if self._request.period else 0

    def _add(self, job: Job, key: Key) -> None:
        request, began = self._request, job.attempts[0].started_at
        has_run = False
        for attempt in job.attempts:
            for day, seconds in figures.spans(attempt, request.period, request.since, self.until):
                self.sums[day, key].add_run(attempt, seconds, self._now)
                has_run = True
        if request.since <= began <= self.until:
            self.sums[self._period_of(periods.day_of(began)), key].add_start(job)
        elif has_run:
            self.begun_earlier[key] += 1
        if request.wasteful:
            self._judge(job, key)

    def _judge(self, job: Job, key: Key) -> None:
        """Whether it is among the most wasteful."""
        request, own = self._request, Figures()
        for attempt in job.attempts:
            for _, seconds in figures.spans(attempt, None, request.since, self.until):
                own.add_run(attempt, seconds, self._now)
        if (wasted := self._wasted(job, own)) > 0:
            if len(self.wasteful) == request.wasteful and wasted <= self.wasteful[0][0]:
                return
            own.add_start(job)
            names = {"label": job.label, "name": job.name, "user": job.user, "project": key[1]}
            view = {**names, "wasted_hours": wasted / 3600, **own.view()}
            heapq.heappush(self.wasteful, (wasted, job.id, view))
            if len(self.wasteful) > request.wasteful:
                heapq.heappop(self.wasteful)

    def _wasted(self, job: Job, own: Figures) -> float:
        """The most that it left idle of any resource, as that part of the cluster's CPUs."""
        cpus, gpus, memory = self._capacity
        worth = {
            "cpus": 1,
            "gpus": gpus and WHOLE_GPU * cpus / gpus,
            "memory": memory and cpus / memory,
        }
        return max(amount * worth[name] for name, amount in figures.idle(job, own).items())

    def rows(self, keys: list[str]) -> list[tuple[dict[str, Any], Figures]]:
        places = [_KEYS.index(each) for each in keys]
        grouped: defaultdict[tuple[int, tuple[str, ...]], Figures] = defaultdict(Figures)
        for (day, key), found in self.sums.items():
            grouped[day, tuple(key[place] for place in places)].add(found)
        period = self._request.period
        return [
            (
                ({"period": periods.label(period, day)} if period else {})
                | dict(zip(keys, names, strict=True)),
                grouped[day, names],
            )
            for day, names in sorted(grouped)
        ]


def report(context: Context, request: Report) -> Generator[None, None, object]:
    if request.by_days:
        since = periods.day_of(request.since) * periods.DAY
        request = replace(request, since=since, until=None, period=None)
    survey, total = _Survey(context, request), Figures()
    yield from survey.run_by_days() if request.by_days else survey.run()
    unknown = {"longest_wait": None} if request.by_days else {}
    keys = ["service_class" if each == "class" else each for each in dict.fromkeys(request.by)]
    rows = survey.rows(keys)
    for _, found in rows:
        total.add(found)
    return {
        "since": request.since,
        "until": survey.until,
        "keys": ["period"] * bool(request.period) + keys,
        "rows": [names | found.view() | unknown for names, found in rows],
        "total": total.view() | unknown,
        "wasteful": [view for *_, view in sorted(survey.wasteful, reverse=True)],
    }


def usage(context: Context, request: Usage) -> Generator[None, None, object]:
    """Its `jobs` are all that ran in the period."""
    survey = _Survey(context, Report(request.since, request.until))
    yield from survey.run()
    for key, count in survey.begun_earlier.items():
        survey.sums[0, key].jobs += count
    rows = survey.rows([request.by] if request.by else ["user", "queue"])
    views = ((names, found.view()) for names, found in rows)
    return {"usage": [names | {k: view[k] for k in ("jobs", *_OF_USAGE)} for names, view in views]}
