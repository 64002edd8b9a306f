from importlib import import_module
from pathlib import Path

import pytest

from headway.compat import launchers, manual
from headway.compat.options import Table, harmless, honoured, refused, warned
from headway.model.errors import Invalid

DOCS = Path(__file__).parents[2] / "docs"


def gnu():
    rows = [
        honoured("-j --jobs", "IDS", "Jobs."),
        honoured("--job-name", "NAME", "Name."),
        honoured("-h --noheader", "", "No header."),
        honoured("-k --kill", "[0|1]", "Kill."),
        honoured("--help", "", "Help."),
        harmless("--wckey", "KEY", "Unused."),
        warned("--mail", "TO", "No mail is sent."),
        refused("--bb", "SPEC", "There are no burst buffers."),
    ]
    return Table("try", "[OPTION...]", rows)


def whole_words():
    rows = [
        honoured("-pe", "NAME SLOTS", "Slots."),
        honoured("-p", "N", "Priority."),
        honoured("-j", "[IDS]", "Jobs."),
    ]
    return Table("try", "[OPTION...]", rows, getopt=False)


@pytest.mark.parametrize(
    ("table", "line", "pairs", "operands"),
    [
        (gnu, "-hj4 a -j 5", [("noheader", ""), ("jobs", "4"), ("jobs", "5")], ["a"]),
        (gnu, "--job-n=x=y --noh", [("job-name", "x=y"), ("noheader", "")], []),
        (gnu, "-k 1 --kill=0 -k1", [("kill", ""), ("kill", "0"), ("kill", "1")], ["1"]),
        (gnu, "--jobs -h -- -j", [("jobs", "-h")], ["-j"]),
        (whole_words, "-pe smp 4 -p -5 a", [("pe", "smp 4"), ("p", "-5")], ["a"]),
        (whole_words, "-j -j 3", [("j", ""), ("j", "3")], []),
    ],
)
def test_words_become_options_and_operands(table, line, pairs, operands):
    given = table().parse(line.split())
    assert (given.pairs, given.operands) == (pairs, operands)


def test_the_first_operand_can_end_the_options():
    assert gnu().parse(["-h", "run", "-x"], mixed=False).operands == ["run", "-x"]


@pytest.mark.parametrize(
    ("table", "line", "message"),
    [
        (gnu, "--job 4", "ambiguous"),
        (gnu, "--jbos 4", "Did you mean '--jobs'"),
        (gnu, "-h1", "invalid option -- '1'"),
        (gnu, "--jobs", "requires an argument"),
        (gnu, "--noheader=1", "doesn't allow an argument"),
        (gnu, "--bb x", "'--bb' is not supported. There are no burst buffers."),
        (whole_words, "-pe smp", "requires an argument"),
        (whole_words, "-p5", "unrecognized option '-p5'"),
    ],
)
def test_a_mistake_is_named(table, line, message):
    with pytest.raises(Invalid, match=message):
        table().parse(line.split())


def test_only_an_option_that_matters_warns_and_only_once(capsys):
    gnu().parse(["--wckey=a", "--mail=b", "--mail=c"])
    assert capsys.readouterr() == ("", "try: warning: --mail has no effect. No mail is sent.\n")


def test_help_lists_every_option(capsys):
    with pytest.raises(SystemExit):
        gnu().parse(["--help"])
    text = capsys.readouterr().out
    assert all(name in text for name in gnu().by_name)


@pytest.mark.parametrize("command", launchers.commands())
def test_no_option_has_two_rows(command):
    table = import_module(launchers.commands()[command]).TABLE
    names = [name for option in table.options for name in option.names]
    assert sorted(names) == sorted(set(names))


@pytest.mark.parametrize("page", sorted(path.name for path in DOCS.glob("*.md")))
def test_the_docs_have_the_current_tables(page):
    text = (DOCS / page).read_text(encoding="utf-8")
    assert manual.refreshed(text) == text, f"run: python -m headway.compat.manual docs/{page}"
