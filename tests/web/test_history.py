"""Use over time, from the controller's samples to the chart."""

from types import SimpleNamespace

import pytest

from headway.cluster.state import Outbox
from headway.controller.monitoring import Monitor
from headway.web.drawing import Chart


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
def test_a_chart_reaches_back_by_its_span_or_to_the_start(hours_up, span, oldest):
    cluster = SimpleNamespace(now=0, steady=0, on_node={}, nodes={}, tasks={}, running=0)
    cluster.jobs = dict.fromkeys(range(7))
    monitor, idle = Monitor(cluster), Outbox()
    for second in range(0, int(3600 * hours_up) + 1, 10):
        cluster.now = cluster.steady = second
        monitor.observe(idle, 0, 0)
    chart = Chart(monitor.history(span))
    assert (chart.ticks()[0], chart.top(5)) == (oldest, 8)
    assert len(chart.rows) <= 361 and {row[5] for row in chart.rows} == {7}
