"""Barriers: points that no node of a job or a step passes before all have reached them."""

from headway.cluster.state import Cluster
from headway.model.jobs import STARTED, Run
from headway.protocol.link import Fence, Fenced, Part


def on_barrier(cluster: Cluster, node: str, fence: Fence) -> None:
    job_id, number, step = fence.part
    job = cluster.jobs.get(job_id)
    if job is None or job.state not in STARTED or job.array is not None:
        return
    run = cluster.steps.get(job_id, {}).get(step) if step else job.attempts[-1]
    if run is None or job.attempts[-1].number != number or run.outcome or node not in run.live:
        return
    reached = cluster.barriers.setdefault(fence.part, {})
    first_word = node not in reached
    reached[node] = fence
    # After a restart, some nodes may be a barrier ahead of those that missed the word to pass. So
    # the last node to report again releases those, and so does a straggler that repeats itself.
    lowest = _lowest(run, reached)
    if lowest is not None and (first_word or fence.number == lowest):
        _release(cluster, fence.part, run, lowest)


def on_node_done(cluster: Cluster, part: Part, run: Run, node: str) -> None:
    """A node has ended its share, so the others must no longer wait for its word."""
    reached = cluster.barriers.get(part)
    if not reached or run.outcome or (lowest := _lowest(run, reached)) is None:
        return
    if node not in reached or reached[node].number < lowest:
        _release(cluster, part, run, lowest)


def _lowest(run: Run, reached: dict[str, Fence]) -> int | None:
    """The latest barrier that every node has reached, if all have spoken."""
    if len(reached) < len(run.live) or any(name not in reached for name in run.live):
        return None
    return min(reached[name].number for name in run.live)


def _release(cluster: Cluster, part: Part, run: Run, number: int) -> None:
    reached = cluster.barriers[part]
    entries = {key: value for each in reached.values() for key, value in each.entries.items()}
    for name in run.live:
        if reached[name].number == number:
            cluster.out.orders[name].append(Fenced(part, number, entries))
