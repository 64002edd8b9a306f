"""Any job that fits starts, so a wide job may wait for ever. For comparisons in the simulator."""

from headway.scheduling.backfill.scan import BackfillScan
from headway.scheduling.placement.placer import View
from headway.scheduling.resources.request import CompiledRequest


class Unprotected(BackfillScan):
    live = False

    def allowed(
        self, request: CompiledRequest, limit: float, predicted: float, mask: int, view: View
    ) -> tuple[int, View]:
        return mask, view
