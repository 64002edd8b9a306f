"""`simulate`."""

import gc
import os
import sys
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from headway.cli import output
from headway.client import options
from headway.model import limits
from headway.model.errors import Invalid, Unreachable
from headway.model.text import counted, printable

if TYPE_CHECKING:
    from headway.model.config import Config
    from headway.simulation.results import Replay
    from headway.simulation.scenario import Nodes, Scenario
    from headway.simulation.trace import Trace

Given = dict[str, Any]
Command = Callable[..., None]

_OUTPUT = click.Path(dir_okay=False, readable=False, writable=True)


def _count(name: str, most: int, text: str) -> Callable[[Command], Command]:
    return click.option(name, type=click.IntRange(1, most), metavar="N", help=text)


@click.command()
@click.argument("trace", required=False, type=click.Path())
@click.option("--history", metavar="TIME", help="Replay this cluster's jobs of the last TIME.")
@click.option("--generate", type=int, metavar="N", help="Replay N made-up jobs.")
@click.option("--seed", type=int, metavar="N", help="For --generate. Default: 0.")
@click.option("--columns", metavar="A,B", help="The columns of a sacct dump without a header.")
@click.option("--exact-limits", is_flag=True, help="Make each job's limit its real runtime.")
@click.option(
    "--policy", metavar="P", help="fcfs, easy, conservative, unprotected or predictive (default)."
)
@click.option("--compare", metavar="P,P", help="Policies, or .toml files, side by side.")
@click.option("--config", metavar="FILE", help="Use this headway.toml and its cluster's nodes.")
@_count("--processors", limits.PROCESSES * 1000, "The machine's size. Default: the trace's.")
@_count("--nodes", limits.HOSTS, "Simulate nodes n1 to nN.")
@_count("--cpus", limits.PROCESSES, "Of each node.")
@click.option("--memory", metavar="SIZE", help="Of each node.")
@_count("--gpus", 1024, "Of each node.")
@click.option("--csv", type=_OUTPUT, help="Write a row for each job.")
@click.option("--report", type=_OUTPUT, help="Write an HTML page with charts.")
@output.json_option
def simulate(**given: Any) -> None:
    """Replay a trace through the scheduler, to compare policies.

    TRACE is SWF, Batsim JSON, the output of `sacct -P` or a Grid Engine accounting file, plain or
    gzipped. Try: headway simulate --generate 5000 --compare fcfs,easy,predictive
    """
    from headway.simulation import api, scenario
    from headway.simulation.formats.files import with_exact_limits

    _check(given)
    # The records of a replay hold no cycles, and looking for some would take a tenth of its time.
    gc.set_threshold(100_000, 50, 100)
    choices = []
    for policy, path in _choices(given):
        written = api.read_config(path) if path else None
        label = path if path and path != given["config"] else api.label(policy, path)
        choices.append((label, written, scenario.configured(written, policy)))
    trace = None if given["generate"] is not None else _read(given)
    scenarios = [
        scenario.Scenario(label, config, _nodes(given, written, trace))
        for label, written, config in choices
    ]
    if trace is None:
        size = min(each.processors for each in scenarios)
        trace = api.generate_trace(given["generate"], processors=size, seed=given["seed"] or 0)
    if given["exact_limits"]:
        trace = with_exact_limits(trace)
    replays = [_replay(trace, each) for each in scenarios]
    remarks = [*trace.remarks, *(remark for each in replays for remark in each.remarks)]
    remarks = list(dict.fromkeys(remarks))
    for remark in remarks:
        output.tell(remark)
    _print(replays, given)
    _write(replays, remarks, given)


def _check(given: Given) -> None:
    if sum(given[source] is not None for source in ("trace", "history", "generate")) != 1:
        raise click.UsageError("Give one of TRACE, --history and --generate.")
    for first, second in (("policy", "compare"), ("csv", "compare"), ("processors", "cpus")):
        if given[first] and given[second]:
            raise click.UsageError(f"--{first} cannot go with --{second}.")
    if not given["cpus"] and any(given[each] for each in ("nodes", "memory", "gpus")):
        raise click.UsageError("--nodes, --memory and --gpus need --cpus.")
    if given["columns"] and given["trace"] is None:
        raise click.UsageError("--columns needs a TRACE.")
    if given["seed"] is not None and given["generate"] is None:
        raise click.UsageError("--seed needs --generate.")
    _check_outputs(given)


def _check_outputs(given: Given) -> None:
    """Before the replay, which may take minutes."""
    taken = {os.path.realpath(given[name]) for name in ("trace", "config") if given[name]}
    for name in ("csv", "report"):
        if not given[name]:
            continue
        path = os.path.realpath(given[name])
        if path in taken:
            raise click.UsageError(f"--{name} would overwrite {given[name]}, which is in use.")
        if not os.path.exists(path) and not os.access(os.path.dirname(path), os.W_OK):
            raise click.UsageError(f"The directory of {given[name]} is missing or not writable.")
        taken.add(path)
    if given["report"]:
        from importlib.util import find_spec

        if not find_spec("matplotlib"):
            hint = "Install it with: pip install 'headway[plot]'"
            raise Invalid("--report needs Matplotlib.", hint, "missing-extra")


def _choices(given: Given) -> list[tuple[str | None, str | None]]:
    """A policy and a configuration file for each replay."""
    if given["compare"] is None:
        return [(given["policy"], given["config"])]
    words = dict.fromkeys(word.strip() for word in given["compare"].split(","))
    return [(None, word) if word.endswith(".toml") else (word, given["config"]) for word in words]


def _read(given: Given) -> "Trace":
    from headway.simulation.formats import files, history

    if given["history"] is None:
        return files.read_trace(given["trace"], columns=given["columns"] or "")
    since = max(0.0, time.time() - options.seconds(given["history"]))
    trace = history.read(output.connection().pages(ended_since=since, tasks=True, raw=True))
    trace.processors = sum(each.cpus for each in _live_nodes().values())
    return trace


def _nodes(given: Given, config: "Config | None", trace: "Trace | None") -> "Nodes":
    """From the command line, else the configuration, the running cluster or the trace."""
    from headway.model.nodes import Card, Hardware
    from headway.simulation import generator, scenario

    if given["cpus"]:
        memory = options.size(given["memory"] or "0")
        numbered = [f"n{number + 1}" for number in range(given["nodes"] or 0)]
        hardware = Hardware(given["cpus"], memory, (Card(),) * (given["gpus"] or 0))
        return dict.fromkeys(numbered or scenario.named_nodes(config) or ["n1"], hardware)
    if given["processors"]:
        return scenario.share_out(given["processors"], config)
    nodes = scenario.sized_nodes(config)
    if config and (given["history"] or not nodes) and (live := _live_nodes()):
        output.tell(f"Simulating the running cluster's {counted(len(live), 'node')}.")
        nodes = live | nodes
    if not nodes:
        size = trace.processors if trace else generator.DEFAULT_PROCESSORS
        nodes = scenario.share_out(size, config)
        if len(nodes) > 1:
            shared = f"{size:,} processors are shared among the {len(nodes):,} configured nodes"
            output.tell(f"{shared}. --cpus gives them another size.")
    return nodes


def _live_nodes() -> "Nodes":
    from headway.client.wire import Connection
    from headway.model.nodes import Card, Hardware

    try:
        views = Connection(patience=0).ask("nodes")["nodes"]
    except Unreachable:
        return {}
    return {
        view["name"]: Hardware(
            view["cpus"],
            view["memory"],
            tuple(Card(card["model"], card["memory"]) for card in view["cards"]),
        )
        for view in views
    }


def _replay(trace: "Trace", scenario: "Scenario") -> "Replay":
    """With a progress bar on a terminal."""
    from headway.simulation import driver

    if not sys.stderr.isatty():
        return driver.replay(trace, scenario)
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(escape(printable(scenario.label)), total=len(trace.jobs))
        return driver.replay(trace, scenario, progress=lambda n: bar.update(task, completed=n))


def _print(replays: "list[Replay]", given: Given) -> None:
    from headway.simulation.results import HEADLINES

    summaries = [each.summary for each in replays]
    if given["as_json"]:
        output.print_json(summaries if given["compare"] else summaries[0])
        return
    rows = [(title, *(spell(each[key]) for each in summaries)) for key, title, spell in HEADLINES]
    output.print_table(("", *(each.scenario.label for each in replays)), rows)


def _write(replays: "list[Replay]", remarks: list[str], given: Given) -> None:
    if given["csv"]:
        from headway.simulation.table import write_csv

        with open(given["csv"], "w", encoding="utf-8", errors="replace", newline="") as file:
            write_csv(replays[0], file)
    if given["report"]:
        from headway.simulation.report import page

        with open(given["report"], "w", encoding="utf-8", errors="replace") as file:
            file.write(page(replays, remarks))
