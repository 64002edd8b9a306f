"""What Headway offers to users, as lines of text, and which of those the manual shows.

`promised.txt` has every line that the manual of some release has shown. After documenting
something new, `python -m tests.interface.surface` adds its lines. A line is removed by hand, and
only together with an upgrade step in CHANGELOG.md.
"""

import contextlib
import inspect
import re
import tempfile
from importlib import import_module
from pathlib import Path

import click
import msgspec.inspect

import headway
from headway.cli.main import click_group
from headway.compat.launchers import commands
from headway.model.config import Config
from headway.web import api
from tests.harness import Site

PROMISED = Path(__file__).with_name("promised.txt")
ROOT = Path(headway.__file__).parents[2]
_FOR_DEVELOPERS = ("architecture.md", "CONTRIBUTING.md", "CHANGELOG.md")


def python_names():
    for name in headway.__all__:
        yield from _callable(f"python {name}", found := getattr(headway, name))
        if inspect.isclass(found):
            ours = [each for each in found.__mro__ if each.__module__.startswith("headway")]
            for member in {key for each in ours for key in vars(each) if key[0] != "_"}:
                yield from _callable(f"python {name} {member}", getattr(found, member))


def _callable(line, found):
    yield line
    if inspect.isfunction(code := found.__init__ if inspect.isclass(found) else found):
        names = set(inspect.signature(code).parameters) - {"self"}
        yield from (f"{line} {name}=" for name in names)


def flags(command=None, line="command"):
    command = command or click_group()
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield f"{line} {name}"
            yield from flags(command.get_command(context, name), f"{line} {name}")
    for option in command.params:
        if isinstance(option, click.Option):
            yield from (f"{line} {flag}" for flag in (*option.opts, *option.secondary_opts))


def foreign_flags():
    """Those of Slurm's and Grid Engine's commands that are obeyed."""
    for name, module in commands().items():
        obeyed = (each for each in import_module(module).TABLE.options if each.status == "honoured")
        yield from (f"command {name} {flag}" for each in obeyed for flag in each.names)


def routes():
    document = api._document()
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            yield (line := f"route {method.upper()} {path}")
            asked = (each for each in operation.get("parameters", ()) if each["in"] != "path")
            yield from (f"{line} {each['name']}" for each in asked)
    yield from (f"body {key}" for key in document["components"]["schemas"]["NewJob"]["properties"])


def configuration(kind=None, line="configuration"):
    kind = kind or msgspec.inspect.type_info(Config)
    for field in kind.fields if isinstance(kind, msgspec.inspect.StructType) else ():
        yield f"{line} {field.encode_name}"
        yield from configuration(field.type, f"{line} {field.encode_name}")
    inner = [getattr(kind, name, None) for name in ("value_type", "item_type")]
    for each in filter(None, [*inner, *getattr(kind, "types", ())]):
        yield from configuration(each, line)


def of_a_cluster(site):
    """The keys of `--json`, a reservation's fields and a job's variables. Needs two nodes."""
    array = site.sh("headway run -- true; env", array="1", nodes=2, output="env.{rank}")
    array.wait()
    waiting = site.sh("true", begin="+1h")
    with site.api.reserve(1) as reservation:
        yield from (f"python Reservation {name}" for name in vars(reservation) if name[0] != "_")
        listings = ("jobs", "nodes", "queues", "usage", "status", "reservations")
        for words in (
            *zip(listings),
            ("show", array.id),
            ("show", f"{array.id}_1"),
            ("why", waiting.id),
        ):
            yield from _keys(site.json(*words), f"json {words[0]}")
    names = re.findall(r"(?m)^(\w+)=", site.read("env.0"))
    yield from (f"variable {name}" for name in names if name.startswith(("HEADWAY_", "MASTER_")))


def _keys(value, line):
    for each in value if isinstance(value, list) else ():
        yield from _keys(each, line)
    for key, each in value.items() if isinstance(value, dict) else ():
        yield f"{line} {key}"
        if key not in ("attributes", "facts"):  # their keys depend on the machine
            yield from _keys(each, f"{line} {key}")


def offered(site):
    static = (python_names(), flags(), foreign_flags(), routes(), configuration())
    return {line for lines in (*static, of_a_cluster(site)) for line in lines}


def shown(lines):
    """Those whose last word stands in the manual as code."""
    pages = (each for each in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
    text = "\n".join(p.read_text(encoding="utf-8") for p in pages if p.name not in _FOR_DEVELOPERS)
    code = " ".join(re.findall(r"(?s)```.*?```|`[^`]+`", text))
    words = {*re.findall(r"[\w@-]+", code), *re.findall(r"\w+", code)}
    return {
        line
        for line in lines
        if line.split()[-1].rstrip("=") in words or line.split()[-1][0] == "/"
    }


def promised():
    return set(PROMISED.read_text().splitlines())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as root, contextlib.closing(Site(root)) as cluster:
        lines = promised() | shown(offered(cluster.up("--nodes", 2, "--cpus", 1)))
    PROMISED.write_text("".join(f"{line}\n" for line in sorted(lines)))
