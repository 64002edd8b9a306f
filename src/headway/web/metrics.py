"""/metrics, in Prometheus's text format. The controller keeps the figures; this only words them."""

from collections.abc import Iterator, Mapping
from itertools import accumulate

from litestar import Response, get
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.metrics_core import Metric
from prometheus_client.registry import Collector

from headway.model.jobs import LIVE
from headway.protocol.typed.views import QueueView, Summary
from headway.web.calls import Call

_RESOURCES = {"cpus": "cpus", "gpus": "gpus", "memory": "memory_bytes"}
_HISTOGRAMS = {
    "wait": ("job_wait", "From a job's submission, or its time to begin, to its first start."),
    "pass": ("pass", "Scheduling passes of the turns in which a job changed."),
    "commit": ("commit", "Commits to the store in which a job changed."),
}


class _Figures(Collector):
    def __init__(self, summary: Summary, queues: list[QueueView]) -> None:
        self._summary, self._queues = summary, queues

    def collect(self) -> Iterator[Metric]:
        summary = self._summary
        live = {state: count for state, count in summary["jobs"].items() if state in LIVE}
        yield _gauge("jobs", "Jobs and tasks that have not ended.", "state", live)
        ended = CounterMetricFamily("headway_jobs_ended", "Ended jobs and tasks.", labels=["state"])
        for state, count in summary["jobs"].items():
            if state not in live:
                ended.add_metric([state], count)
        yield ended
        yield _gauge("nodes", "Nodes by state.", "state", summary["nodes"])
        text = "Warnings about disks that are filling."
        yield GaugeMetricFamily("headway_disk_warnings", text, len(summary["warnings"]))
        for key, name in _RESOURCES.items():
            booked, capacity = summary["booked"][key], summary["capacity"][key]
            yield GaugeMetricFamily(f"headway_booked_{name}", "Held by jobs.", booked)
            yield GaugeMetricFamily(f"headway_capacity_{name}", "Of nodes not down.", capacity)
        for key, (name, text) in _HISTOGRAMS.items():
            found = summary["histograms"][key]
            bounds = [*(str(float(bound)) for bound in found["bounds"]), "+Inf"]
            buckets = list(zip(bounds, accumulate(found["counts"]), strict=True))
            yield HistogramMetricFamily(f"headway_{name}_seconds", text, buckets, found["sum"])
        for kind in ("demand", "usage", "fair_share"):
            cpus = {queue["name"]: queue[kind].get("cpus", 0) for queue in self._queues}
            text = f"A queue's {kind.replace('_', ' ')}, with that of the queues below it."
            yield _gauge(f"queue_{kind}_cpus", text, "queue", cpus)


def _gauge(name: str, text: str, label: str, values: Mapping[str, float]) -> Metric:
    family = GaugeMetricFamily(f"headway_{name}", text, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family


@get("/metrics", sync_to_thread=True)
def metrics(request: Call) -> Response[bytes]:
    registry = CollectorRegistry()
    registry.register(_Figures(request.user.ask("summary"), request.user.ask("queues")["queues"]))
    return Response(generate_latest(registry), media_type="text/plain; version=0.0.4")
