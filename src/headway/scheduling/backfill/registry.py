"""The rules that `scheduler.backfill` can name."""

from headway.scheduling.backfill.conservative import ConservativeBackfill
from headway.scheduling.backfill.easy import EasyBackfill
from headway.scheduling.backfill.none import NoBackfill
from headway.scheduling.backfill.scan import BackfillScan
from headway.scheduling.backfill.unprotected import Unprotected
from headway.scheduling.plugins import Registry

BACKFILL_RULES: Registry[BackfillScan] = Registry(
    "headway.backfill_rules",
    BackfillScan,
    {
        "easy": EasyBackfill,
        "conservative": ConservativeBackfill,
        "none": NoBackfill,
        "unprotected": Unprotected,
    },
)
