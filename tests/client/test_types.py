"""The dictionaries that clients are typed with are those that the controller takes and gives."""

import typing

import msgspec
import pytest

from headway.client.records import completed
from headway.model import jobs
from headway.protocol import requests
from headway.protocol.typed import drafts, records, views
from tests.harness import until


def typed_dicts(module):
    found = vars(module).values()
    return [
        each for each in found if typing.is_typeddict(each) and each.__module__ == module.__name__
    ]


@pytest.mark.parametrize("draft", typed_dicts(drafts), ids=lambda each: each.__name__)
def test_a_draft_has_only_fields_of_its_record(draft):
    record = getattr(requests, draft.__name__, None) or getattr(jobs, draft.__name__)
    fields = msgspec.structs.fields(record)
    assert set(draft.__annotations__) <= {each.name for each in fields}
    assert {each.name for each in fields if each.required} <= draft.__required_keys__


def compare(kind, read, record, seen):
    """What a client reads of a record must be what the record holds."""
    if isinstance(record, msgspec.Struct):
        (kind,) = filter(typing.is_typeddict, (kind, *typing.get_args(kind)))
        seen.add(kind)
        for name, inner in typing.get_type_hints(kind).items():
            compare(inner, read[name], getattr(record, name), seen)
    elif isinstance(record, tuple) and record and isinstance(record[0], msgspec.Struct):
        for each, held in zip(read, record, strict=True):
            compare(typing.get_args(kind)[0], each, held, seen)
    else:
        assert msgspec.json.encode(read) == msgspec.json.encode(record)


def test_clients_put_back_the_defaults_of_the_records():
    bare = jobs.Attempt(1, (jobs.Slice("n1", 1, 1),), 0.0)
    ended = jobs.Attempt(1, (), 0.0, outcome=jobs.Outcome(jobs.State.FAILED))
    full = jobs.Job(1, "ann", jobs.Shape(needs=(jobs.Need("memory", 1),)), 0.0)
    full.after, full.attempts = (jobs.Dependency("ok"),), (bare, ended)
    full.array, seen = jobs.Array(((1, 2, 1),), ()), set()
    for job in (jobs.Job(1, "ann", jobs.Shape(), 0.0), full):
        compare(
            records.JobRecord, completed(msgspec.json.decode(msgspec.json.encode(job))), job, seen
        )
    assert seen == set(typed_dicts(records))


def keys_met(kind, value, met):
    if isinstance(value, dict) and typing.is_typeddict(kind):
        for name, inner in typing.get_type_hints(kind).items():
            if name in value:
                met.update((base, name) for base in typed_dicts(views) if inherits(kind, base))
                keys_met(inner, value[name], met)
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            keys_met((typing.get_args(kind) or [None])[-1], each, met)


def inherits(kind, base):
    return base.__annotations__.items() <= kind.__annotations__.items()


def test_the_views_are_what_a_cluster_answers(new_site):
    config = '[cluster]\nnode_timeout = "5s"\n[providers.p]\ntype = "local"\ncpus = 1'
    site = new_site().up("--cpus", 2, "--gpus", 1, "--listen", "127.0.0.1:0", config=config)
    ask = site.wire.ask
    packed = site.sh("true", output_pack="pack").wait()
    running = site.running(before="headway run -- true", time="1h", gpus=1)
    wide = site.sh("true", cpus=2, time="1h")
    array = site.sh("true", array="1-3", hold=True)
    submission = {"name": "x", "command": ["true"]}
    replies = [
        *(
            (views.JobView, ask("show", job=each.label, raw=True))
            for each in (running, array, packed)
        ),
        (views.JobPage, ask("jobs")),
        (views.Explanation, ask("why", job=wide.label)),
        (views.Explanation, ask("dry-run", job=submission)),
        (views.Acted, ask("hold", select={"ids": [array.label, "999"]})),
        (views.Found, ask("find")),
        (views.TaskStates, ask("task-states", job=array.label)),
        (views.LogParts, ask("log-files", job=running.label)),
        (views.Use, until(lambda: (use := ask("use", job=running.label))["samples"] and use)),
        (views.Plan, ask("plan")),
        (views.ReservationView, ask("reserve", count=1, starts_at=2**33, seconds=60)),
        (views.Reservations, ask("reservations")),
        (views.Occupancy, ask("occupancy")),
        (views.Summary, ask("summary", listed=5, span="hour")),
        *(
            (getattr(views, op.capitalize()), ask(op))
            for op in ("nodes", "partitions", "queues", "attributes", "status")
        ),
    ]
    met = set()
    for kind, reply in replies:
        msgspec.convert(reply, kind)
        keys_met(kind, reply, met)
    # Controllers are listed only on PostgreSQL, and tests/failover reads those.
    # Nodes fall silent in tests/browser.
    listed = set(typed_dicts(views)) - {views.ControllerView, views.SilentNode}
    every = {(kind, name) for kind in listed for name in kind.__annotations__}
    assert sorted(f"{kind.__name__}.{name}" for kind, name in every - met) == []
