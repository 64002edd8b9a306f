"""What if: a cluster's history on other nodes, and beside what really happened."""

from collections.abc import Iterable
from itertools import count, islice
from typing import Any

from msgspec.structs import replace

from headway.model import hostlist, limits
from headway.model.errors import Invalid, did_you_mean
from headway.model.settings import Hosts
from headway.simulation.results import Replay, ReplayedJob, waiting
from headway.simulation.scenario import Scenario
from headway.simulation.trace import NativeJob, TraceJob


def without_nodes(scenario: Scenario, hosts: str) -> Scenario:
    gone = {_known(scenario, name) for name in hostlist.expand(hosts)}
    nodes = {name: size for name, size in scenario.nodes.items() if name not in gone}
    if not nodes:
        raise Invalid("That would leave no node.", code="no-machine")
    return replace(scenario, nodes=nodes)


def with_nodes(scenario: Scenario, written: str) -> Scenario:
    """`gpu01:4` adds four nodes with the size, the partitions and the attributes of gpu01."""
    like, _, number = written.rpartition(":")
    if not (like and number.isascii() and number.isdigit() and len(number) < 7):
        hint = "Write it like gpu01:4, for four more nodes like gpu01."
        raise Invalid(f"{written[:60]!r} does not say which nodes to add.", hint, "bad-nodes")
    if not 1 <= int(number) <= limits.HOSTS - len(scenario.nodes):
        raise Invalid(f"A cluster has 1 to {limits.HOSTS:,} nodes.", code="out-of-range")
    _known(scenario, like)
    unused = (name for n in count(1) if (name := f"{like}-new{n}") not in scenario.nodes)
    names, config = list(islice(unused, int(number))), scenario.config
    partitions = {
        name: replace(each, nodes=Hosts(each.nodes.union(names)))
        for name, each in config.partitions.items()
        if each.nodes and like in each.nodes
    }
    sections = {
        f"{hosts},{hostlist.fold(names)}" if like in hostlist.expand(hosts) else hosts: section
        for hosts, section in config.nodes.items()
    }
    config = replace(config, partitions=config.partitions | partitions, nodes=sections)
    nodes = scenario.nodes | dict.fromkeys(names, scenario.nodes[like])
    return replace(scenario, config=config, nodes=nodes)


def _known(scenario: Scenario, name: str) -> str:
    if name not in scenario.nodes:
        hint = did_you_mean(name[:253], list(scenario.nodes)[:1000])
        raise Invalid(f"There is no node {name[:60]!r}.", hint, "unknown-node")
    return name


def actual(jobs: Iterable[TraceJob]) -> dict[str, float]:
    """The figures of what really happened to jobs from a cluster's history."""
    native = (job for job in jobs if isinstance(job, NativeJob))
    return waiting((j.submitted_at, j.started_at, j.started_at + j.runtime) for j in native)


def comparison(replay: Replay) -> dict[str, Any]:
    """For the jobs that ran in the replay: in all, by the queue that they had, and by user."""
    found: dict[str, Any] = {"actual": actual(each.job for each in replay.jobs)}
    for field in ("queue", "user"):
        groups: dict[str, list[ReplayedJob]] = {}
        for each in replay.jobs:
            groups.setdefault(getattr(each.job, field), []).append(each)
        found[f"by_{field}"] = {
            name: {
                "actual": actual(each.job for each in group),
                "simulated": waiting((e.job.submitted_at, e.started_at, e.ended_at) for e in group),
            }
            for name, group in sorted(groups.items())
        }
    return found
