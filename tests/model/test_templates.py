from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from headway.model import templates
from headway.model.errors import Invalid
from tests.model.fuzzing import accepted, near_misses, seeded

texts = st.text("{}:id0\n é", max_size=12)


def test_filling():
    values = {"id": 12, "index": None, "rank": 3}
    assert templates.fill("{{{id}}}_{index}.{rank:3}", values) == "{12}_.003"
    assert templates.fill_variable("{id}_{index}", values) is None


@pytest.mark.parametrize(
    ("text", "words"),
    [("{idd}", "Did you mean 'id'"), ("{id", "stray"), ("{id.real}", "stray"), ("{}", "stray")],
)
def test_refused(text, words):
    with pytest.raises(Invalid, match=words):
        templates.fields_of(text)


@seeded
@given(texts, texts, texts)
def test_neither_literal_text_nor_a_value_is_taken_for_a_field(before, name, after):
    template = templates.literal(before) + "{name}" + templates.literal(after)
    assert templates.fill(template, {"name": name, "id": 1}) == before + name + after


def test_near_misses_are_refused_or_filled_as_python_would():
    values = dict.fromkeys(templates.FIELDS, "9" * 99)  # wider than any padding
    inputs = near_misses(["out/{name}-{id:4}_{index}.{{x}}"], Random(1), 1500)
    for text, _ in accepted(templates.fields_of, inputs):
        assert templates.fill(text, values) == text.format(**values)
