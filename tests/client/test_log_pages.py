"""Paging through a log, either way, shows all of it once."""

import random

import pytest

from headway.client.logview import pages, terminal
from headway.client.logview.source import CHUNK_BYTES, Source


class Node:
    """Answers as an agent does."""

    def __init__(self, data):
        self.data = data

    def exchange(self, request):
        offset, size = request["offset"], len(self.data)
        offset = min(offset, size) if offset >= 0 else max(0, size + offset)
        return {"size": size, "inode": 1}, self.data[offset : offset + CHUNK_BYTES]


def source(data, **part):
    return Source(Node(data), 1, {"node": "n1", "path": "out", **part})


def bar(size, before=b"\r", after=b""):
    return b"".join(b"%b%3d%% |###| step %d%b" % (before, n % 101, n, after) for n in range(size))


@pytest.mark.parametrize(
    ("line", "shown"),
    [
        (b"10%\r\x1b[32m100%\x1b[0m\r", "100%"),
        (bar(9) + b"RuntimeError: x", "  8% |###| step 8RuntimeError: x"),
        (bar(9, b"", b"\r") + b"RuntimeError: x", "  8% |###| step 8\nRuntimeError: x"),
        (bar(9) + b"\r     \r", "  8% |###| step 8"),
        (b"from Windows\r", "from Windows"),
        (b"\xff", "\ufffd"),
    ],
)
def test_a_line_shows_a_bars_last_state_and_what_was_written_over_it(line, shown):
    assert terminal.shown(line) == shown


@pytest.mark.parametrize("seed", range(6))
def test_pages_add_up_to_the_whole_log(seed):
    chance = random.Random(seed)
    kinds = [b"", b"word", "é€🙂".encode() * 3, bar(5), bar(40_000), "€".encode() * 300_000]
    lines = chance.choices(kinds, [300, 300, 300, 100, 1, 1], k=2000)
    data, most = b"\n".join(lines) + chance.choice([b"", b"\n"]), chance.choice([3000, 65536])
    whole, log = "\n".join(map(terminal.shown, data.split(b"\n"))), source(data)

    page = pages.before(log, None, most)
    text = page["text"] + page["rest"]
    while page["start"]:
        page = pages.before(log, page["start"], most)
        text = page["text"] + text
    assert text == whole

    text, page = "", {"end": 0, "is_last": False}
    while not page["is_last"]:
        page = pages.after(log, page["end"], most)
        text += page["text"]
    assert text + page["rest"] == whole


def test_a_last_line_that_shows_nothing_is_still_the_end():
    page = pages.after(source(b"done\n\x1b[0m"), 0)
    assert (page["text"], page["rest"], page["end"], page["is_last"]) == ("done\n", "", 5, True)


def test_following_a_growing_log_repeats_and_loses_nothing():
    data = "first\né".encode() + bar(300) + b"Error\nlast\n"
    page = pages.before(source(data[:7]))
    text = page["text"]
    for size in range(7, len(data) + 37, 37):
        page = pages.after(source(data[:size]), page["end"])
        text += page["text"]
        assert size - page["end"] < 200  # so a bar is not read again from its start
    assert (text, page["rest"]) == ("first\n 97% |###| step 299Error\nlast\n", "")


def test_a_bar_beyond_reach_still_shows_its_last_state_and_leads_to_the_start():
    log = source(b"first\n" + bar(100_000) + b" Error\nlast\n")
    page = pages.before(log, None, 4096, reach=100_000)
    assert page["text"] == "  9% |###| step 99999 Error\nlast\n"
    assert pages.before(log, page["start"])["text"] == "first\n"


def test_going_forward_through_such_a_bar_does_not_take_it_for_the_end(monkeypatch):
    monkeypatch.setattr(pages, "REACH_BYTES", 100_000)
    log, shown, page = source(b"first\n" + bar(100_000) + b"\n"), [], {"end": 0}
    while page["end"] < log.size:
        page = pages.after(log, page["end"])
        shown.append(page["text"] + page["rest"])
    assert shown == ["first\n", "", "", "", "  9% |###| step 99999\n"]


def test_a_search_finds_each_line_once_with_its_number_and_page():
    data = b"".join(
        b"%d %b\n" % (n, b"x" * 50 if n % 70 else "ÉRROR".encode()) for n in range(1, 20_001)
    )
    log, found = source("érror\n".encode() + data, start=7), []
    more = {"next": 0, "next_line": 1}
    while more["next"] is not None:
        more = pages.search(log, "érror", more["next"], more["next_line"])
        found += more["matches"]
    assert [(e["line"], e["text"]) for e in found] == [
        (n, f"{n} ÉRROR") for n in range(70, 20_001, 70)
    ]
    assert pages.after(log, found[-1]["offset"])["text"].startswith("19950 ÉRROR\n")
