"""`--require`, and the patterns in it."""

from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from headway.model.errors import Invalid
from headway.model.policy import Policy
from headway.scheduling.resources.attributes import Catalog
from tests.model.fuzzing import accepted, near_misses, seeded

requirement = Catalog(Policy()).requirement

formulas = st.recursive(
    st.sampled_from("abc"),
    lambda inner: st.one_of(
        st.builds("!{}".format, inner),
        st.builds("({})".format, inner),
        st.builds("{}&{}".format, inner, inner),
        st.builds("{} | {}".format, inner, inner),
    ),
    max_leaves=6,
)


@pytest.mark.parametrize(
    ("text", "value", "holds"),
    [
        ("mem_free>=4G", 4 << 30, True),
        ("mem_free > 4G", 4 << 30, False),
        ("mem_free=4G", 8 << 30, True),
        ("hostname=GPU*", "gpu01", True),
        ("arch!=x86*", "x86_64", False),
        ("features=fast&!old", "big,fast", True),
    ],
)
def test_reading(text, value, holds):
    assert requirement(text).holds(value) is holds


@pytest.mark.parametrize(
    "text", ["", "mem_free", "mem_free>=4", "mem_fre=4G", "arch<a", "arch=(a", "load_avg<nan"]
)
def test_refused(text):
    with pytest.raises(Invalid):
        requirement(text)


@seeded
@given(formulas, st.sets(st.sampled_from("abc")))
def test_a_pattern_binds_as_python_does(formula, present):
    python = formula.replace("!", " not ").replace("&", " and ").replace("|", " or ")
    expected = eval(python, {word: word in present for word in "abc"})
    assert requirement(f"features={formula}").holds(",".join(sorted(present))) is expected


def test_near_misses_are_refused_or_can_be_tested():
    samples = ["mem_free>=4G", "load_avg<0.5", "features=a1*&(fast|[a-c]ig?)&!old"]
    for _, found in accepted(requirement, near_misses(samples, Random(1), 1500)):
        assert found.holds(1 if found.attribute.numeric else "a100,big") in (True, False)
