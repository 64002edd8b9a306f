"""No backfilling: a later job starts only where no blocked job could."""

from headway.scheduling.backfill.scan import BackfillScan, Gap
from headway.scheduling.placement.placer import View
from headway.scheduling.resources.request import CompiledRequest


class NoBackfill(BackfillScan):
    lets_jobs_pass = False

    def allowed(
        self, request: CompiledRequest, limit: float, predicted: float, mask: int, view: View
    ) -> tuple[int, View]:
        if request.pooled and any(request.competes_with(each.request) for each, _ in self.blocked):
            return 0, view
        return mask & ~self.claimed, view

    def gap(self) -> Gap | None:
        return super().gap() if self.state.inventory.open & ~self.claimed else None
