"""Ranges of indices against plain sets."""

from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from headway.model import indices
from headway.model.errors import Invalid
from tests.model.fuzzing import accepted, lists_of, near_misses, seeded

small = st.integers(0, 60)
ranges = lists_of(st.tuples(small, st.integers(0, 20), st.integers(1, 5)), 5)


def parsed(drawn):
    text = ",".join(f"{first}-{first + length}:{step}" for first, length, step in drawn)
    plain = {i for first, length, step in drawn for i in range(first, first + length + 1, step)}
    return indices.parse(text)[0], sorted(plain)


def listed(*sides):
    return [list(indices.members(side)) for side in sides]


@seeded
@given(ranges)
def test_parsing_gives_each_index_once_and_in_order(drawn):
    found, plain = parsed(drawn)
    assert (listed(found), indices.count(found)) == ([plain], len(plain))
    assert [i for i in range(90) if indices.contains(found, i)] == plain
    assert listed(indices.parse(indices.to_text(found))[0]) == [plain]


@seeded
@given(ranges, small, st.integers(0, 30), st.sets(small))
def test_splitting_loses_nothing(drawn, low, length, chosen):
    found, plain = parsed(drawn)
    for sides, wanted in (
        (indices.split(found, low, low + length), range(low, low + length + 1)),
        (indices.partition(found, sorted(chosen)), chosen),
    ):
        inside, outside = [i for i in plain if i in wanted], [i for i in plain if i not in wanted]
        assert listed(*sides) == [inside, outside]


def test_a_hundred_million_tasks_are_one_range():
    assert indices.parse("1-100000000%10") == (((1, 100_000_000, 1),), 10)


@pytest.mark.parametrize(
    "text", ["", "5-1", "1-5:0", "1-5%0", "1,,2", "-1", "0-100000000", "2147483648", "\u0663"]
)
def test_refused(text):
    with pytest.raises(Invalid):
        indices.parse(text)


def test_near_misses_are_refused_or_give_sound_ranges():
    rng = Random(1)
    arrays = accepted(indices.parse, near_misses(["1-100:2,200%10", "1,5,9"], rng, 1500))
    tasks = accepted(indices.parse_reference, near_misses(["12_[1-5,9]", "12_3"], rng, 1500))
    for found in [result[0] for _, result in arrays] + [result[1] or () for _, result in tasks]:
        assert all(first <= last and (last - first) % step == 0 for first, last, step in found)
        assert all(found[i][1] < found[i + 1][0] for i in range(len(found) - 1))
