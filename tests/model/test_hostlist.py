from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from headway.model import hostlist
from headway.model.errors import Invalid
from tests.model.fuzzing import accepted, lists_of, near_misses, seeded

names = st.builds(
    "{}{}{}".format,
    st.sampled_from(["n", "gpu", "r1n", "a-", "7"]),
    st.sampled_from(["", "0", "00", "9" * 17]),
    st.sampled_from(["", *map(str, (0, 1, 2, 8, 9, 10, 11, 99, 100))]),
)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("gpu[08-10,12],io", "gpu08 gpu09 gpu10 gpu12 io"),
        ("n[9-11]", "n9 n10 n11"),
        ("r[1-2]n[1,3].lab", "r1n1.lab r1n3.lab r2n1.lab r2n3.lab"),
        (" b, a\r\n", "b a"),
        ("", ""),
    ],
)
def test_expanding(text, expected):
    assert hostlist.expand(text) == expected.split()


@pytest.mark.parametrize(
    "text",
    ["n[1-", "n[3-1]", "n[]", "n[[1]]", "-n", "a/b", "n[0-99999999999]", "[1-999][1-999][1-999]"],
)
def test_refused(text):
    with pytest.raises(Invalid):
        hostlist.expand(text)


@seeded
@given(lists_of(names, 12))
def test_folding_keeps_every_name_and_their_order(listed):
    assert hostlist.expand(hostlist.fold(listed)) == listed


def test_near_misses_are_refused_or_give_proper_names():
    inputs = near_misses(["gpu[08-10,12],io", "r[1-2]n[1,3].lab", "n1 n2"], Random(1), 1500)
    for _, found in accepted(hostlist.expand, inputs):
        assert hostlist.expand(hostlist.fold(found[:200])) == found[:200]
