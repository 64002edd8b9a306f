from datetime import datetime
from functools import partial
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from headway.model import limits, units
from headway.model.errors import Invalid
from headway.model.settings import Bytes, Seconds
from tests.model.fuzzing import accepted, near_misses, seeded

NOON = datetime(2030, 1, 15, 12).timestamp()
moment = partial(units.parse_moment, now=NOON)


@pytest.mark.parametrize(
    ("parse", "text", "expected"),
    [
        (units.parse_size, "512M", 512 << 20),
        (units.parse_size, "1.5G", 3 << 29),
        (units.parse_size, "2GiB", 2 << 30),
        (units.parse_size, " 2 gb\r\n", 2 << 30),
        (units.parse_size, "0", 0),
        (units.parse_duration, "90s", 90),
        (units.parse_duration, "2h30m", 9000),
        (units.parse_duration, "1 day 2 hours", 93600),
        (units.parse_duration, "1:30:00", 5400),
        (moment, "+2h", NOON + 7200),
        (moment, "11:00", NOON + 23 * 3600),
        (moment, "2030-01-15T18:00", NOON + 6 * 3600),
        (units.parse_signal, "sigterm", 15),
        (units.parse_signal, "9", 9),
    ],
)
def test_reading(parse, text, expected):
    assert parse(text) == expected


@pytest.mark.parametrize(
    ("parse", "text", "words"),
    [
        (units.parse_size, "512", "512M or 512G"),
        (units.parse_size, "1,5G", "not a size"),
        (units.parse_size, "2000P", "over the limit"),
        (units.parse_duration, "30", "30s for seconds or 30m for minutes"),
        (units.parse_duration, "1:30", "1h30m .* 1m30s"),
        (units.parse_duration, "500ms", "not a length of time"),
        (units.parse_duration, "9999w", "over the limit"),
        (moment, "25:00", "not a point in time"),
        (units.parse_signal, "0", "not a signal"),
    ],
)
def test_refused(parse, text, words):
    with pytest.raises(Invalid, match=words):
        parse(text)


@seeded
@given(st.integers(0, 2**53), st.integers(0, 1000 * limits.SECONDS))
def test_a_setting_is_written_so_that_it_reads_back_the_same(size, milliseconds):
    assert Bytes.read(Bytes(size).written()) == size
    assert Seconds.read(Seconds(milliseconds / 1000).written()) == milliseconds / 1000


@seeded
@given(st.integers(0, limits.AMOUNT), st.integers(0, limits.SECONDS))
def test_what_is_shown_can_be_typed_and_is_close(size, seconds):
    assert units.parse_size(units.format_size(size)) == pytest.approx(size, rel=0.005)
    assert 0.95 * seconds <= units.parse_duration(units.format_duration(seconds)) <= seconds


@pytest.mark.parametrize(
    ("parse", "samples", "most"),
    [
        (units.parse_size, ["1.5G", "2 GiB", "512M"], limits.AMOUNT),
        (units.parse_duration, ["2h30m", "1:30:00", "1.5 days"], limits.SECONDS),
        (moment, ["now+2h", "18:00:30", "2030-01-31T18:00+01:00"], 2**38),
        (units.parse_signal, ["SIGUSR1", "10", "term"], 64),
    ],
)
def test_near_misses_are_refused_or_in_range(parse, samples, most):
    for text, value in accepted(parse, near_misses(samples, Random(1), 1500)):
        assert abs(value) <= most, text
