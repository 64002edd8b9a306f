"""The readers of directives, values and formats: known answers, and then any text at all."""

import contextlib
import shlex
from datetime import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from headway.compat.options import Given
from headway.compat.slurm import sbatch, values
from headway.compat.slurm.listings import account_fields, columns, queue_fields, report
from headway.compat.slurm.moments import moment
from headway.compat.slurm.requests import directives, environment, shapes, spellings, submitting
from headway.model import templates
from headway.model.errors import HeadwayError

seeded = settings(derandomize=True, max_examples=150, deadline=None, database=None)
NOW = datetime(2030, 6, 15, 12, 30).timestamp()


def made_of(*pieces):
    """Mostly a language's own words, since random letters seldom get past its first check."""
    return st.lists(st.sampled_from(pieces) | st.text(max_size=2), max_size=8).map("".join)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("now+90", "2030-06-15T12:31:30"),
        ("now+2hours", "2030-06-15T14:30:00"),
        ("now-1week", "2030-06-08T12:30:00"),
        ("16:00", "2030-06-15T16:00:00"),
        ("noon", "2030-06-16T12:00:00"),
        ("12:15am", "2030-06-16T00:15:00"),
        ("tomorrow", "2030-06-16T00:00:00"),
        ("0701", "2030-07-01T00:00:00"),
        ("01/31", "2031-01-31T00:00:00"),
        ("01/31/32-9:05", "2032-01-31T09:05:00"),
        ("2031-02-03T04:05:06", "2031-02-03T04:05:06"),
    ],
)
def test_moments(text, expected):
    assert datetime.fromtimestamp(moment(text, "--begin", NOW)).isoformat() == expected


@pytest.mark.parametrize("text", ["", "5", "25:00", "2030-02-30", "now+1fortnight", "13pm"])
def test_what_is_no_moment_is_refused(text):
    with pytest.raises(HeadwayError, match="Invalid --begin"):
        moment(text, "--begin", NOW)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("-N2", {"procs": 2, "nodes": 2}),
        ("-N1-3", {"procs": 1, "nodes": 1, "max_nodes": 3}),
        ("-N2-9 -n4", {"procs": 4, "nodes": 2, "max_nodes": 4}),
        ("-N4 -n2", {"procs": 2, "nodes": 2}),
        ("-n8 --ntasks-per-node=4", {"procs": 8, "nodes": 2, "procs_per_node": 4}),
        ("-n7 --ntasks-per-node=4", {"procs": 7, "nodes": 2}),
        ("-n9 -N2 -O", {"procs": 2, "nodes": 2}),
        ("-G4 --gpus-per-task=2", {"procs": 2}),
        ("-N2 --gres=gpu:2 --ntasks-per-gpu=3", {"procs": 12, "nodes": 2, "procs_per_node": 6}),
    ],
)
def test_layouts(line, expected):
    shape = shapes.of_job(sbatch.TABLE, sbatch.TABLE.parse(line.split()))
    keys = ("procs", "nodes", "max_nodes", "procs_per_node")
    assert {key: shape[key] for key in keys if key in shape} == expected


@seeded
@given(st.lists(st.text(st.characters(exclude_characters="\\")), max_size=4))
def test_quoted_words_of_a_directive_come_back_unchanged(words):
    assert directives.split(f" {shlex.join(words)} # it's a remark") == words


@seeded
@given(st.integers(1, 10**7))
def test_a_printed_limit_or_size_reads_back(number):
    for write in (values.clock_text, values.short_clock_text):
        assert values.time_limit(write(60 * number)) == 60 * number
    assert values.memory(values.size_text(number << 20), "--mem") == number << 20


_HAVE_VALUES = [
    f"--{option.key}="
    for option in sbatch.TABLE.options
    if option.takes and option.status == "honoured" and "file" not in option.key
]
_VALUES = made_of(
    *("1", "0", "9" * 30, "-", ":", ",", "?", "@", "%", "_", "+", "[", "]", "'", "\\", "G", "²"),
    *("gpu", "afterok", "now", "B", "USR1", "ALL", "="),
)


@settings(seeded, max_examples=600)
@given(st.lists(st.tuples(st.sampled_from(_HAVE_VALUES), _VALUES), max_size=3))
def test_any_directives_make_a_submission_or_an_error_message(options):
    lines = [f"#SBATCH {name}{value.replace('/', '')}" for name, value in options]
    script = "\n".join(["#!/bin/sh", *lines]).encode()
    with pytest.MonkeyPatch.context() as patch, contextlib.suppress(HeadwayError):
        patch.setenv("HEADWAY_HOME", "/home")
        written = spellings.plain(directives.read(sbatch.TABLE, script, "job"))
        job, _ = sbatch._submission(written, [], script, "job")
        for shape in job["shape"].get("parts", [job["shape"]]):
            assert shape["procs"] >= shape.get("nodes", 1) >= 1


@seeded
@given(made_of("after", "afterok", "singleton", ":", ",", "?", "12", "_", "*", "+"))
def test_any_dependency_is_read_whole_or_refused(text):
    with contextlib.suppress(HeadwayError):
        after = submitting.dependencies(text)[0]
        assert len(after) >= text.count(":") + text.count("singleton")


@seeded
@given(made_of("%", "4", "j", "A", "a", "x", "s", "J", "{", "}", "\\"), st.booleans())
def test_any_file_pattern_makes_a_sound_template(pattern, inside):
    filled = templates.fill(environment.path_template(pattern, inside, inside), {})
    assert "%" in pattern or filled == pattern.replace("\\", "")


@seeded
@given(made_of("%", ".", "#", "8", "99999", "j", "all", "Name", "state", ":", ",", "-"))
def test_any_format_makes_columns_that_keep_their_widths(layout):
    fields = queue_fields.of_jobs(convert=True)
    for read in (columns.by_letters, columns.by_names):
        for column in read(layout, fields, "unknown"):
            assert len(column.cell("value")) == (column.width or 5) + len(column.suffix)
    with contextlib.suppress(HeadwayError):
        chosen = report.choose(layout, account_fields.WIDTHS)
        assert all(name in account_fields.WIDTHS and width for name, width in chosen)


def test_a_value_never_adds_a_column_or_a_line(capsys):
    report.show(Given([("parsable2", ""), ("noheader", "")]), [("A", 1), ("B", 1)], [["|\n", 2]])
    assert capsys.readouterr().out == "\\x7c\\n|2\n"
