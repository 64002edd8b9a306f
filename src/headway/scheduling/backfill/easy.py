"""EASY backfilling: a later job may start if it does not delay the first blocked one."""

from headway.model.jobs import Job
from headway.scheduling.backfill import safeguard
from headway.scheduling.backfill.scan import BackfillScan, Gap
from headway.scheduling.backfill.shadow import Shadow, book_shadow
from headway.scheduling.placement.placer import View, least_of
from headway.scheduling.queues.queue import JobClass
from headway.scheduling.queues.running import RunningJob
from headway.scheduling.resources.amounts import CPUS, UNBOUNDED
from headway.scheduling.resources.hosts import Booking, Host
from headway.scheduling.resources.request import CompiledRequest


class EasyBackfill(BackfillScan):
    """Each blocked job gets a `Shadow`: the earliest room for it, which no later job may touch."""

    frees_hosts_for_consumables = True
    guards_wide_jobs = True

    def reset(self) -> None:
        super().reset()
        self._shadows: list[Shadow] = []
        self._gap: Gap | None = None  # until the next start
        self._booked = 0  # how many of the blocked have been planned for

    def allowed(
        self, request: CompiledRequest, limit: float, predicted: float, mask: int, view: View
    ) -> tuple[int, View]:
        if self._booked < len(self.blocked):
            # Booking is costly, and usually nobody could pass.
            if not (request.simple or self.state.placer.place(request, mask, view, request.procs)):
                return 0, view
            self._book()
        crossed = [each for each in self._shadows if each.passed_by(limit, predicted, self.now)]
        if not crossed:
            return mask, view

        def beside_shadows(host: Host) -> list[int]:
            free = view(host)
            for shadow in crossed:
                if host in shadow.needs and (not host.name or free[CPUS] >= request.node_cpus):
                    free = least_of(free, shadow.spare(host))
            return free

        if mask & (mask - 1):
            for shadow in crossed:
                mask &= ~shadow.tight(UNBOUNDED if request.whole else request.node_cpus)
        return mask, beside_shadows

    def gap(self) -> Gap | None:
        if not self._shadows:
            return super().gap()
        if self._gap is None:
            first, free = self._shadows[0], self.state.inventory.free_cpus
            self._gap = first.start, first.by_prediction, free - first.cpus_kept()
        return self._gap

    def guard(self, job_class: JobClass, job: Job, limit: float, view: View) -> View | None:
        if not (self.guards_wide_jobs and self.state.pending.wide):
            return None
        return safeguard.beside(self.state, job_class, job, self.now + limit, view, self.now)

    def started(self, run: RunningJob) -> None:
        self._gap = None
        for shadow in self._shadows:
            shadow.absorb(run)

    def bookings(self) -> list[tuple[Job, Booking]]:
        state, found = self.state, {}
        if self.guards_wide_jobs and (wide := safeguard.guarded(state, self.now)):
            found[wide[0]] = safeguard.booking(state, *wide, self.now)
        for job_class, mask in self.blocked:
            if job_class.blocks:
                found[job_class] = book_shadow(state, job_class, mask, self.now)
        return [(job_class.head, shadow) for job_class, shadow in found.items() if shadow]

    def _book(self) -> None:
        for job_class, mask in self.blocked[self._booked :]:
            if job_class.blocks and (shadow := book_shadow(self.state, job_class, mask, self.now)):
                self._shadows.append(shadow)
        self._booked = len(self.blocked)
