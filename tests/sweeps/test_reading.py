"""Items come out the same however their file was saved, or the message says what is wrong."""

import pytest

from headway import JobSpec
from headway.client import payloads
from headway.client.spec import Caller
from headway.client.sweeps import reading
from headway.model.errors import Invalid, did_you_mean
from headway.model.sweeps import items

ROWS = [("a b", "1,5"), ("ü", "")]


@pytest.mark.parametrize(
    "text",
    [
        'name,dose\na b,"1,5"\nü,\n',
        '\ufeffname,dose\r\n"a b","1,5"\r\nü,""',
        "name;dose\ra b;1,5\rü;\r",
        "name\tdose\na b\t1,5\nü\t\n",
        "sep=;\nname;dose\na b;1,5\nü;\n",
        "Doses, by tissue;;\n;;\nname;dose;\na b;1,5;\n;;\nü;;\n\n",
        '# from the lab\n name , dose\n a b , "1,5"\nname,dose\nü,\n',
        ";name;dose\n;a b;1,5\n;ü;\n",
    ],
)
def test_a_table_as_people_save_it(tmp_path, text):
    (path := tmp_path / "t.csv").write_bytes(text.encode())
    assert reading.table(path) == (["name", "dose"], 1, ROWS)


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (b"a,b\n1,2\n3\n", "Line 3 .* has 1 cell"),
        (b"a,b\n1,2\n3,4,5\n", "Line 3 .* without a name"),
        (b"a,A\n1,2\n", "two columns named A"),
        (b"1,2\n3,4\n", "Add a header"),
        (b'a,b\n1,2\n"3,4\n', "cannot be read"),
        (b"a,b\n\xe9,2\n", "Line 2 .* not UTF-8"),
        ("a,b\n1,2\n".encode("utf-16"), "not UTF-8"),
        (b"a,b\n", "no items"),
        (b",b\n0,x\n1,y\n", "Line 2 .* without a name"),
        (b"a,b\nx,1\nTotal,1\n", "like a sum"),
        (b"a,b\n,mg\nx,1\n", "like one of units"),
    ],
)
def test_a_table_that_cannot_be_trusted_is_refused(tmp_path, data, said):
    (path := tmp_path / "t.csv").write_bytes(data)
    with pytest.raises(Invalid, match=said):
        JobSpec(["true"], each_row=path)


def test_lines_as_people_save_them(tmp_path):
    (path := tmp_path / "list").write_bytes("\ufeffa b \r\n\r\n ü\rc".encode())
    assert reading.lines(path).rows == [("a b",), ("ü",), ("c",)]


@pytest.mark.parametrize(
    ("command", "given", "said"),
    [
        (["bash", "-ec", "wc {item}"], {"each": ["a"]}, r'Write "\$HEADWAY_ITEM"'),
        (["wc", "{itme}"], {"each": ["a"]}, "Did you mean {item}"),
        (["true"], {"each": ["a/x.fq", "b/x.fq"], "output": "{stem}"}, "1 and 2 would both"),
        (["true"], {"each": ["a", "b"], "grid": "n=1,2", "error": "{item}"}, "would both"),
        (["true"], {"each": [__file__], "output": "{item}"}, "write over the item"),
        (["true"], {"each": ["a"], "output": "{lr}"}, "no {lr}"),
        (["true"], {"each": "no-such-*"}, "No file matches"),
        (["true"], {"each": []}, "no items"),
        (["true"], {"each": ["a\0"]}, "NUL"),
        (["true"], {"each": ["a" * 20_000]}, "over the limit"),
        (["true"], {"each": ["a"], "each_line": ["b"]}, "takes one of"),
        (["true"], {"grid": {name: range(1000) for name in "abc"}}, "at most 2,000,000"),
        (["true"], {"grid": ["a=1", "a=2"]}, "two columns"),
    ],
)
def test_a_sweep_that_would_go_wrong_is_refused(command, given, said):
    with pytest.raises(Invalid, match=said):
        JobSpec(command, **given)._submission(Caller(), payloads.Blobs(), attached=False)


def test_other_braces_stay():
    word = "{print $1} ${item} {{item}} {{x}} {item}"
    assert items.fill_word(word, {"item": "{item}!"}) == "{print $1} ${item} {item} {{x}} {item}!"


def test_a_hint_never_stops_short_in_silence():
    known = [f"name{number}" for number in range(200)]
    assert did_you_mean("zzz", known[:60]).count("name") == 60
    assert did_you_mean("zzz", known).startswith("The nearest of 200: ")
