"""What a policy in another package subclasses. `headway` exports these names."""

from headway.scheduling.backfill.easy import EasyBackfill
from headway.scheduling.backfill.scan import BackfillScan
from headway.scheduling.order.base import Candidate, Order
from headway.scheduling.placement.selection import HostSelection

__all__ = ["BackfillScan", "Candidate", "EasyBackfill", "HostSelection", "Order"]
