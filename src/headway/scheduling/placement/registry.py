"""The host selections that `scheduler.host_selection` can name."""

from headway.scheduling.placement.best_fit import BestFit
from headway.scheduling.placement.first_fit import FirstFit
from headway.scheduling.placement.least_loaded import LeastLoaded
from headway.scheduling.placement.round_robin import RoundRobin
from headway.scheduling.placement.selection import HostSelection
from headway.scheduling.plugins import Registry

HOST_SELECTIONS: Registry[HostSelection] = Registry(
    "headway.host_selections",
    HostSelection,
    {
        "best-fit": BestFit,
        "first-fit": FirstFit,
        "round-robin": RoundRobin,
        "least-loaded": LeastLoaded,
    },
)
