"""From the text of a trace to the start of every job, against the plain reference simulator."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import headway
from headway.simulation import driver, scenario
from headway.simulation.trace import Trace
from tests.harness import SHARED, needs_shared
from tests.scheduling.oracle import reference
from tests.scheduling.rig import ORACLE

SIZE = 8
seeded = settings(max_examples=40, derandomize=True, database=None, deadline=None)

# Few distinct values, so that events coincide; and some that cleaning has to deal with.
rows = st.tuples(
    st.sampled_from([-1, 0, 0, 1, 5, 10, 10, 20, 30, 45, 60]),  # submitted
    st.sampled_from([-1, 1, 5, 10, 10, 20, 37]),  # runtime
    st.integers(0, SIZE + 1),  # allocated
    st.integers(-1, SIZE),  # requested
    st.sampled_from([-1, 5, 10, 20, 40, 100]),  # limit
)


@needs_shared
@pytest.mark.parametrize("policy", ["fcfs", "easy"])
def test_the_command_gives_the_expected_figures_on_kth(new_site, policy):
    name = "KTH-SP2-1996-2.1-cln.swf.gz"
    expected = json.loads((ORACLE / "expected.json").read_text())["traces"][name]
    found = new_site().json("simulate", SHARED / "data/swf" / name, "--policy", policy)
    assert {key: found[key] for key in expected["policies"][policy]} == expected["policies"][policy]
    assert found["skipped"] == {"no-processors": 1, "no-runtime": 8}


@pytest.mark.parametrize("policy", ["fcfs", "easy", "conservative"])
@seeded
@given(rows=st.lists(rows, min_size=12, max_size=40))
def test_random_traces_agree_job_for_job(tmp_path_factory, policy, rows):
    path = tmp_path_factory.getbasetemp() / "random.swf"
    lines = [
        f"{number} {at} 0 {runtime} {allocated} -1 -1 {asked} {limit} -1 1 {number % 3}" + " -1" * 6
        for number, (at, runtime, allocated, asked, limit) in enumerate([*rows, (0, 1, 1, 1, 1)])
    ]
    path.write_text("\n".join([f"; MaxProcs: {SIZE}", *lines]))
    jobs, size = reference.load(str(path))
    reference.simulate(jobs, size, reference.POLICIES[policy])

    replay = headway.simulate(headway.read_trace(path), policy=policy)

    found = [(int(each.job.id), each.started_at, each.ended_at) for each in replay.jobs]
    assert found == [(job.number, job.start, job.start + job.runtime) for job in jobs]
    assert reference.metrics(jobs).items() <= replay.summary.items()
    assert len(jobs) + sum(replay.summary["skipped"].values()) == len(lines)


@pytest.mark.parametrize("node_count", [1, 4])
@seeded
@given(rows=st.lists(rows, min_size=12, max_size=30))
def test_no_conservative_booking_moves_later(node_count, rows):
    jobs = [
        headway.TraceJob(max(at, 0), abs(runtime), max(cpus, 1), abs(limit))
        for at, runtime, _, cpus, limit in rows
    ]
    hardware = scenario.share_out(SIZE // node_count, None)["pool"]
    nodes = {f"n{number}": hardware for number in range(node_count)}
    chosen = scenario.Scenario("", scenario.configured(None, "conservative"), nodes)
    running, promised = driver.Driver(Trace(jobs), chosen), {}
    while running.run(1):
        for booking in running.cluster.scheduler.bookings():
            assert booking.start <= promised.get(booking.job, booking.start)
            promised[booking.job] = booking.start
    starts = {job.id: job.attempts[-1].started_at for _, job in running.result().ran}
    assert len(starts) == len(jobs)
    assert all(starts[id] <= start for id, start in promised.items())
