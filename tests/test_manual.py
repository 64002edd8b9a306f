"""The manual's examples run, its links lead somewhere, and it names all that is offered."""

import re
import sys

import click
import msgspec.inspect
import pytest

import headway
from headway.cli.main import click_group
from headway.model.config import Config, parse
from headway.scheduling.scheduler import check
from tests.harness import needs_root
from tests.manual import PAGES, ROOT, blocks, follow, text_of


def test_the_readme(new_site):
    said = follow(new_site(), "".join(blocks("README.md", "sh")))
    assert said.startswith("hello\n") and "default" in said


def test_one_machine(new_site):
    said = follow(new_site(), "".join(blocks("docs/one-machine.md", "sh")))
    assert "hello from job 2" in said and "\n36\n" in said and "1: n2" in said


def test_jobs(site):
    said = follow(site, "".join(blocks("docs/jobs.md", "sh")))
    assert "4: n2" in said and "(maintenance)" in said


def test_sweeps(site):
    said = follow(site, "exec 2>&1\n" + "".join(blocks("docs/sweeps.md", "sh")))
    assert said.count("2 failed: It exited with code 1.") == 2  # from wait and from show
    assert "> {item}: no reads" in said and "> {item}: no header" in said
    assert "==> " in said and "--- attempt 2 of job" in said and "count.sh has changed" in said
    assert "lr=0.01,bs=64: 0.01 64\n" in said and "liver: liver at 1,5 mg\n" in said
    assert site.read("total").split()[-2:] == ["6", "total"]
    assert len(list(site.dir.glob("counts/sample_0?.txt"))) == 6


def test_python(site):
    said = [
        follow(site, each, (sys.executable, "-c")) for each in blocks("docs/python.md", "python")
    ]
    assert said[0].endswith(f"0 hello\n\n{['completed'] * 4}\n")
    assert re.fullmatch(r"n[12] 1\n", said[1])


@needs_root
def test_a_lab_cluster(new_site):
    """Each machine is a host name and a home of its own, on a network of loopback alone."""
    site = new_site()
    machines = """
        echo '127.0.0.1 head localhost' > hosts; mount --bind hosts /etc/hosts
        ssh() {
            HEADWAY_HOME=$PWD/$1 unshare --uts sh -ec 'hostname "$0"; exec "$@"' "$@"
        }
        trap 'ssh gpu01 headway down; ssh laptop headway down; headway down' EXIT
    """
    apart = (ROOT / "tests/peers/loopback-only.sh", "unshare", "--mount", "bash", "-ec")
    said = follow(site, machines + "".join(blocks("docs/operators/lab-cluster.md", "sh")), apart)
    assert re.search(r"(?m)^laptop +up +0/0 ", said) and said.endswith("gpu01\n")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_configurations_are_sound(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text_of(page)):
        path = page.parent / target if target else page
        assert path.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", text_of(path))
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
    for example in blocks(page, "toml"):
        check(parse(example))


def keys_of(kind):
    if isinstance(kind, msgspec.inspect.StructType):
        for field in kind.fields:
            yield field.encode_name
            yield from keys_of(field.type)
    inner = [getattr(kind, name, None) for name in ("value_type", "item_type")]
    for each in filter(None, [*inner, *getattr(kind, "types", ())]):
        yield from keys_of(each)


def missing(names, *pages):
    words = set(re.findall(r"[\w-]+", "\n".join(map(text_of, pages))))
    return sorted(set(names) - words)


def test_everything_that_is_offered_is_named():
    headway_command = click_group()
    context = click.Context(headway_command)
    assert missing(headway_command.list_commands(context), "docs/commands.md") == []
    for name in ("submit", "run"):
        options = headway_command.get_command(context, name).params
        flags = [each.opts[0] for each in options if isinstance(each, click.Option)]
        assert missing(flags, "docs/jobs.md", "docs/commands.md") == []
    assert missing(headway.__all__, "docs/python.md", "docs/operators/policies.md") == []
    assert missing(keys_of(msgspec.inspect.type_info(Config)), *PAGES) == []
