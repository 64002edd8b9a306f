"""A job's template fields, for a client that has to fill a template in itself."""

from __future__ import annotations

from headway.model import fields

TYPE_CHECKING = False
if TYPE_CHECKING:
    from headway.protocol.typed.views import JobView


def of_view(view: JobView, step: int = 0) -> fields.Fields:
    """The view must be a raw one. Those of its allocation are there only once it has started."""
    names = view["name"], view["user"], view["partition"], view["queue"]
    attempt = max(1, view["attempt"])
    found = fields.of_job(view["id"], view["array_id"], view["index"], *names, attempt, step)
    found |= fields.of_terms(view["project"], view["queue"], view["service_class"])
    if view["nodes"]:
        slices = view["record"]["attempts"][-1]["slices"]
        held = [(each["node"], each["procs"], each["cpus"]) for each in slices]
        found |= fields.of_allocation(held, held)
        if (size := view["record"]["program"]["core_size"]) > 1:
            found |= fields.of_cores(held, size)
        if parts := view["record"]["shape"]["parts"]:
            found |= fields.of_parts(held, [each["procs"] for each in parts])
    return found
