"""Directives and values, without a cluster."""

import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from headway.compat import launchers, manual
from headway.compat.gridengine import COMMANDS, labels, qsub, values
from headway.compat.gridengine.requests import directives, program, targets
from headway.controller.views import privacy
from headway.model.errors import HeadwayError
from headway.model.jobs import Job, Shape

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=300)
FRAGMENTS = [
    *(name.encode() for name in qsub.TABLE.by_name if name != "-@"),
    *(b"y", b"smp", b"1-4", b"a=b,c", b"'", b'"', b"#", b"\\", b"\n#$", b"\r\n#$", b"\n", b"--"),
]
ranges = st.tuples(st.integers(1, 40), st.integers(0, 12), st.integers(1, 7)).map(
    lambda each: (each[0], each[0] + each[1] * each[2], each[2])
)


def members(first, last, step):
    return set(range(first, last + 1, step))


def read(script):
    return directives.of_script(qsub.TABLE, script, "#$", "job.sh").pairs


@pytest.mark.parametrize(
    ("line", "pairs"),
    [
        ("#$-N tight", [("N", "tight")]),
        ("#$\t-N a\r", [("N", "a")]),
        ("#$ -N a # it's a comment", [("N", "a")]),
        ("#$ -o a#b", [("o", "a")]),
        ("#$ -o 'a #b' -v X=\"1 2\",Y", [("o", "a #b"), ("v", "X=1 2,Y")]),
        (r"#$ -o $HOME\x", [("o", r"$HOME\x")]),
        ("#$ -p -5 -pe smp -4", [("p", "-5"), ("pe", "smp -4")]),
        ("#$ ########", []),
        (" #$ -N indented", []),
    ],
)
def test_a_directive(line, pairs):
    assert read(line.encode()) == pairs


@seeded
@given(st.lists(st.sampled_from(FRAGMENTS) | st.binary(max_size=4), max_size=12))
@example(["-\N{EN DASH}cwd".encode()])
@example([b"-\x80"])
def test_any_script_gives_options_or_an_error_with_its_line(pieces):
    try:
        pairs = read(b"#$ " + b" ".join(pieces))
    except HeadwayError as error:
        assert "of job.sh)" in str(error)
    else:
        assert all(f"-{key}" in qsub.TABLE.by_name and "\0" not in value for key, value in pairs)


@seeded
@given(st.lists(st.text(), max_size=5))
def test_quoted_words_come_back_whole(words):
    assert directives.split(shlex.join(words)) == words


@seeded
@given(st.text("0123456789:.,-=kGinfty'\"²", max_size=14))
def test_any_value_is_read_or_refused(text):
    for reader in (values.seconds, values.size):
        assert (found := reader(text)) is None or found >= 0
    assert all("," not in name for name, _ in values.assignments(text))
    for reader in (values.task_range, lambda text: values.moment("a", text)):
        try:
            assert reader(text) is not None
        except HeadwayError as error:
            assert error.status == 7


def test_sizes_and_times():
    assert [values.size(each) for each in ("5", "1k", "1K", "1.5g")] == [5, 1000, 1024, 1.5e9]
    assert [values.seconds(each) for each in ("90", "1::", "0:90:5", "1:30")] == [
        90,
        3600,
        5405,
        None,
    ]


@seeded
@given(ranges, ranges)
def test_ranges_meet_as_their_members_do(one, other):
    common = targets._common(one, range(other[0], other[1] + 1, other[2]))
    assert (members(*common) if common else set()) == members(*one) & members(*other)


def test_option_files_may_be_saved_on_windows_but_may_not_loop(tmp_path):
    path = tmp_path / "options"
    path.write_bytes(b"\xef\xbb\xbf-N a\r\n\r\n# caf\xe9\r\n-cwd")
    assert directives.of_file(qsub.TABLE, str(path)).pairs == [("N", "a"), ("cwd", "")]
    path.write_text(f"-@ {path}")
    with pytest.raises(HeadwayError, match="name one another too often"):
        directives.of_file(qsub.TABLE, str(path))
    path.write_text("-N a", encoding="utf-16")
    with pytest.raises(HeadwayError, match="save the file as UTF-8"):
        directives.of_file(qsub.TABLE, str(path))


def test_the_commands_need_only_the_standard_library():
    source = Path(launchers.__file__).parents[2]
    modules = ", ".join([*COMMANDS.values(), "headway.compat.gridengine.listings.details_xml"])
    text = f"import sys; sys.path.append({str(source)!r}); import {modules}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-IS", "-c", text], text=True).split()
    assert not {"typing", "dataclasses", "argparse", "subprocess", "socket"} & set(loaded)
    assert program.ARC == launchers.ARC


def test_the_page_has_the_present_tables():
    page = (Path(__file__).parents[3] / "docs/gridengine.md").read_text()
    assert manual.refreshed(page) == page
    assert all(f"<!-- options: {name} -->" in page for name in COMMANDS)


def test_other_users_see_what_a_job_asks_for_but_not_its_paths_and_variables():
    facts = {"pe": "smp 2", "v": "TOKEN=secret", "o": "/home/ann/out", "origin PATH": "/home/ann"}
    job = Job(1, "ann", Shape(), 0, labels=tuple(labels.packed(facts)))
    assert labels.unpacked(job.labels) == facts
    assert labels.unpacked(privacy.public_record(job).labels) == {"pe": "smp 2"}
