"""headway.toml, as far as a controller takes it before it applies it."""

import json
from random import Random

import pytest

from headway.model import config
from headway.model.errors import Invalid
from headway.model.nodes import Hardware, Node
from headway.scheduling import scheduler
from tests.model.fuzzing import accepted, near_misses

SAMPLE = """
[cluster]
node_timeout = "30s"
lease = "1h"
operators = ["ann"]
[scheduler]
order = "fifo"
backfill_depth = 10
[preemption]
enabled = true
fair_share_threshold = 0.5
[load]
formula = "np_load_avg*2+1"
thresholds = { mem_free = "1G" }
[sharing]
placement = [{ rule = "specified" }, { rule = "default", queue = "physics" }]
[partitions.gpu]
nodes = "gpu[01-04]"
max_time = "2d"
default_memory = "4G"
[queues.physics]
weight = 3
min = { cpus = 1 }
max = { cpus = "50%", memory = "8G" }
[attributes.licence]
consumable = true
total = 10
[nodes."gpu[01-04]"]
attributes = { model = "a100" }
scaling = { load_avg = 0.5 }
"""
ODD_VALUES = [
    *("true", "0", "-1", "1.5", "nan", "inf", "1e300", "9" * 30, "9" * 5000, "1979-05-27"),
    *('""', '"x"', '"0s"', '"-5%"', '"nan%"', '"1e999"', f'"{"x" * 5000}"'),
    *("[]", "[1]", '["a", ["b"]]', "{}", "{ x = 1 }", "{ cpus = nan }"),
]


def apply(text):
    parsed = config.parse(text)
    scheduler.check(parsed)
    made = scheduler.Scheduler(parsed, 0.0)
    made.set_node(Node("gpu01", Hardware(4, 1 << 34), reachable=True), 0.0)
    json.dumps([made.queues(0.0), config.as_tables(parsed)], allow_nan=False)
    return parsed


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[cluster]\nleese = '1h'", "cluster.leese. Did you mean 'lease'"),
        ("[cluster]\nlease = 30", "cluster.lease: The time 30 is ambiguous"),
        ("[cluster]\nlease = '1s'", "at least as long as node_timeout"),
        ("[scheduler]\norder = 'fifi'", "Did you mean 'fifo'"),
        ("[queues.'a.b']\nweight = -1", "queues.'a.b': weight must be 0 or more"),
        ("[cluster", "not valid TOML"),
        pytest.param("x = " + "[" * 100_000, "not valid TOML", id="nested too deeply"),
        pytest.param("x = " + "9" * 5000, "not valid TOML", id="too many digits"),
        pytest.param("#" * (5 << 20), "limit of 4M", id="too large"),
    ],
)
def test_a_mistake_is_named(text, words):
    with pytest.raises(Invalid, match=words):
        apply(text)


def test_windows_line_ends_change_nothing():
    assert apply(SAMPLE.replace("\n", "\r\n")) == apply(SAMPLE)


def with_each_odd_value():
    """Every value of the sample in turn, in a file that has only its own table."""
    table = ""
    for line in SAMPLE.strip().splitlines():
        if line.startswith("["):
            table = line
            continue
        key, _, value = line.partition(" = ")
        inner = value.partition(" = ")[0] + " = {} }" if value.startswith("{") else None
        for odd in ODD_VALUES:
            yield f"{table}\n{key} = {odd}"
            if inner:
                yield f"{table}\n{key} = {inner.replace('{}', odd)}"


def test_any_value_under_any_key_is_refused_or_works():
    assert len(accepted(apply, with_each_odd_value())) > 20


def test_near_misses_are_refused_or_work():
    assert len(accepted(apply, near_misses([SAMPLE], Random(1), 300))) > 10


def test_words_may_be_written_in_any_case():
    text = """
        sharing = {order = "%s", placement = [{rule = "%s"}]}
        attributes.a = {type = "%s", requestable = "%s"}
        layouts.b.spread = "%s"
    """
    words = ("drf", "primary-group", "size", "forced", "round-robin")
    untidy = ("DRF", "Primary_Group", " Size", "FORCED", "Round-Robin")
    assert config.parse(text % untidy) == config.parse(text % words)
