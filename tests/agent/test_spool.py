"""The journal's format, which every later release must read."""

import resource
from itertools import groupby
from pathlib import Path

import pytest

from headway.agent import spool
from headway.agent.messages import Result
from headway.model.errors import Refused
from headway.protocol.link import Ended

FIRST_RELEASE = Path(__file__).parent / "spool-1"


def test_a_journal_of_the_first_release():
    contents = spool.read(str(FIRST_RELEASE))
    assert list(contents.results.values()) == [
        Result(Ended((1, 1, 0), "exit", 3, rank=0), "The epilog failed.")
    ]
    assert (contents.running.launch.part, contents.running.tmpdir) == ((3, 1, 0), "/tmp/three")
    assert contents.processes == ((4321, 99),)


def test_a_journal_cut_anywhere_gives_what_came_before(tmp_path):
    whole = (FIRST_RELEASE / "journal").read_bytes()
    counts = []
    for size in range(len(whole) + 1):
        (tmp_path / "journal").write_bytes(whole[:size])
        counts.append(len(spool.read(str(tmp_path)).results))
    assert [count for count, _ in groupby(counts)] == [0, 1, 0, 1]  # the first is acknowledged


def test_a_later_format_is_refused(tmp_path):
    (tmp_path / "journal").write_bytes(b"headway spool 2\n")
    with pytest.raises(Refused, match="later release"):
        spool.read(str(tmp_path))


def test_a_failed_write_spoils_no_later_one(tmp_path):
    journal, results = spool.Journal(str(tmp_path)), [Result(Ended((n, 1, 0))) for n in range(3)]
    journal.append(results[0])
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    room = (tmp_path / "journal").stat().st_size + 5
    with pytest.raises(OSError, match="too large"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
        try:
            journal.append(results[1])
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    journal.append(results[2])
    assert list(spool.read(str(tmp_path)).results.values()) == [results[0], results[2]]
