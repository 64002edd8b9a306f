"""Use over time, from the samples to what a chart is given."""

from itertools import pairwise
from types import SimpleNamespace

import pytest

from headway.agent.messages import Usage
from headway.agent.supervisors.sampling import Sampler
from headway.cluster.state import Outbox
from headway.controller.monitoring import Monitor
from headway.protocol import link
from headway.web.drawing import Chart
from tests.protocol.rig import Rig


def run_monitor(seconds, restart_every=10**9):
    """Of a cluster with 7 pending jobs. Gives the monitor, and how often it wrote to the store."""
    cluster = SimpleNamespace(now=0, steady=0, on_node={}, nodes={}, tasks={}, running=0)
    cluster.jobs = dict.fromkeys(range(7))
    monitor, idle, stored, writes = Monitor(cluster, {}), Outbox(), {}, 0
    for second in range(0, seconds + 1, 10):
        cluster.now = cluster.steady = second
        monitor.observe(idle, 0, 0)
        restarts = second % restart_every == restart_every - 10
        stored |= (fresh := monitor.history.take_unsaved(restarts))
        writes += bool(fresh)
        monitor = Monitor(cluster, stored) if restarts else monitor
    assert len(stored) <= 3 * 360
    return monitor, writes


@pytest.mark.parametrize(
    ("hours_up", "span", "oldest"),
    [
        (0, "week", "2m ago"),
        (0.5, "week", "30m ago"),
        (3, "hour", "1h ago"),
        (3, "day", "3h ago"),
        (30, "day", "1d ago"),
        (200, "week", "7d ago"),
    ],
)
@pytest.mark.parametrize("restart_every", [10**9, 1500])
def test_a_chart_reaches_back_by_its_span_or_to_the_start(hours_up, span, oldest, restart_every):
    chart = Chart(run_monitor(int(3600 * hours_up), restart_every)[0].rows(span))
    assert (chart.ticks()[0], chart.top(5)) == (oldest, 8)
    assert {row[5] for row in chart.rows} == {7}
    assert [row[0] for row in chart.rows] == sorted(row[0] for row in chart.rows)


def test_an_idle_cluster_seldom_writes_its_history():
    assert run_monitor(3600)[1] == 7


def test_a_long_run_keeps_few_samples_evenly_spaced_and_its_peak():
    rig, sampler, sent = Rig(), Sampler(), 0
    rig.add_node()
    job = rig.submit()
    for second in range(0, 20_000, 2):  # one CPU is busy for the first half, and then none
        sampler.note(Usage((job, 1, 0), min(second, 10_000), 0, second, 900 if second == 34 else 5))
        if samples := sampler.take():
            rig.report(link.Heartbeat(0, None, samples=samples))
            sent += len(samples)
    rig.restart()
    use = rig.ask(op="use", job=str(job))["result"]
    seconds, cpus, memory = (
        [e[key] for e in use["samples"]] for key in ("seconds", "cpus", "memory")
    )
    assert sent < 400 and 40 <= len(seconds) <= 80 and seconds[-1] > 19_700
    assert max(after - before for before, after in pairwise(seconds)) <= 256
    assert (cpus[0], cpus[35], cpus[-1], memory[0], memory[1]) == (1, 1, 0, 900, 5)
    assert use["average_cpus"] == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize("part", [(99, 1, 0), (1, 2, 0), (1, 1, 5), (2**63, 1, 0)])
def test_a_sample_of_what_never_ran_there_is_dropped(part):
    rig = Rig()
    rig.add_node()
    job = rig.submit()
    samples = link.Sample(part, 2, 2, 1), link.Sample((job, 1, 0), float("nan"), 2, 1)
    rig.report(link.Heartbeat(0, None, samples=samples))
    assert rig.ask(op="use", job=str(job))["result"]["samples"] == []
