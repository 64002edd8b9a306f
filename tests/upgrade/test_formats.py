"""What an earlier release has stored or sends must keep its meaning."""

import inspect

from tests.upgrade import formats


def test_nothing_that_is_recorded_has_changed():
    """Defaults are not stored, so to change one changes every old record. Add a field instead."""
    assert sorted(formats.recorded() - formats.lines()) == []


def test_what_is_new_is_recorded():
    new = sorted(formats.lines() - formats.recorded())
    known = {line.split()[0] for line in formats.recorded()}
    required = [line for line in new if line.endswith(" is required")]
    lacking = [line for line in required if line.split()[0].rpartition(".")[0] in known]
    assert lacking == [], "Old records and peers lack these fields, so each needs a default."
    assert new == [], "Run: python -m tests.upgrade.formats"


def test_tags_are_spelt_out_and_unknown_fields_are_ignored():
    for name, kind in formats.structs().items():
        assert not kind.forbid_unknown_fields, name
        assert kind.tag is None or f'tag="{kind.tag}"' in inspect.getsource(kind.cls), name
