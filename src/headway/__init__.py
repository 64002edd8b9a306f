"""Headway, a batch scheduler. The names in `__all__` are its API; every other module is internal.

They are loaded on first use, so that importing the package costs a command nothing.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from headway.client.calls.executor import Executor
    from headway.client.calls.futures import WorkerError
    from headway.client.cluster import Cluster, connect
    from headway.client.handles import Host, Info, Job, Reservation
    from headway.client.inside import Here, here
    from headway.client.spec import JobSpec
    from headway.model.errors import (
        Forbidden,
        HeadwayError,
        Invalid,
        NotFound,
        Refused,
        TimedOut,
        Unreachable,
    )
    from headway.scheduling.api import BackfillScan, Candidate, EasyBackfill, HostSelection, Order
    from headway.simulation.api import TraceJob, generate_trace, read_trace, simulate

__version__ = "0.2.0"

__all__ = [
    "BackfillScan",
    "Candidate",
    "Cluster",
    "EasyBackfill",
    "Executor",
    "Forbidden",
    "HeadwayError",
    "Here",
    "Host",
    "HostSelection",
    "Info",
    "Invalid",
    "Job",
    "JobSpec",
    "NotFound",
    "Order",
    "Refused",
    "Reservation",
    "TimedOut",
    "TraceJob",
    "Unreachable",
    "WorkerError",
    "connect",
    "generate_trace",
    "here",
    "read_trace",
    "simulate",
]

# Searched in this order.
_MODULES = (
    "model.errors",
    "client.spec",
    "client.handles",
    "client.cluster",
    "client.inside",
    "client.calls.futures",
    "client.calls.executor",
    "scheduling.api",
    "simulation.api",
)


def __getattr__(name: str) -> object:
    if name in __all__:
        from importlib import import_module

        for module in _MODULES:
            if found := getattr(import_module(f"headway.{module}"), name, None):
                globals()[name] = found
                return found
    raise AttributeError(f"module 'headway' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
