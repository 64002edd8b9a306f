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
    from headway.simulation.trace import Trace, TraceJob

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
    "--policy",
    metavar="P",
    help="default (as live), or in one queue: fcfs, easy, conservative, unprotected, predictive.",
)
@click.option("--compare", metavar="P,P", help="Policies, or .toml files, side by side.")
@click.option("--config", metavar="FILE", help="Use this headway.toml and its cluster's nodes.")
@_count("--processors", limits.PROCESSES * 1000, "The machine's size. Default: the trace's.")
@_count("--nodes", limits.HOSTS, "Simulate nodes n1 to nN.")
@_count("--cpus", limits.PROCESSES, "Of each node.")
@click.option("--memory", metavar="SIZE", help="Of each node.")
@_count("--gpus", 1024, "Of each node.")
@click.option("--add-nodes", multiple=True, metavar="NODE:N", help="N more nodes like NODE.")
@click.option("--remove-nodes", metavar="HOSTS", help="Leave these nodes out.")
@click.option("--estimates", is_flag=True, help="Check the starts that jobs are told to expect.")
@click.option("--csv", type=_OUTPUT, help="Write a row for each job.")
@click.option("--report", type=_OUTPUT, help="Write an HTML page with charts.")
@output.json_option
def simulate(**given: Any) -> None:
    """Replay a trace through the scheduler, to compare policies.

    TRACE is SWF, Batsim JSON, the output of `sacct -P` or a Grid Engine accounting file, plain or
    gzipped. Try: headway simulate --generate 5000 --compare fcfs,easy,default
    """
    from headway.simulation import api, scenario
    from headway.simulation.formats.files import with_exact_limits

    _check(given)
    # The records of a replay hold no cycles, and looking for some would take a tenth of its time.
    gc.set_threshold(100_000, 50, 100)
    choices = [
        (policy, path, api.read_config(path) if path else None) for policy, path in _choices(given)
    ]
    for policy, _, _ in choices:
        scenario.configured(None, policy)  # so that a mistaken name is refused at once
    trace = None if given["generate"] is not None else _read(given)
    scenarios = _scenarios(given, choices, trace)
    if trace is None:
        size = min(each.processors for each in scenarios)
        trace = api.generate_trace(given["generate"], processors=size, seed=given["seed"] or 0)
    if given["exact_limits"]:
        trace = with_exact_limits(trace)
    replays = [_replay(trace, each, given["estimates"]) for each in scenarios]
    remarks = [*trace.remarks, *(remark for each in replays for remark in each.remarks)]
    remarks = list(dict.fromkeys(remarks))
    for remark in remarks:
        output.tell(remark)
    _print(replays, trace, given)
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
    return history.read(output.connection().pages(ended_since=since, tasks=True, raw=True))


def _scenarios(
    given: Given,
    choices: "list[tuple[str | None, str | None, Config | None]]",
    trace: "Trace | None",
) -> "list[Scenario]":
    """The running cluster supplies what the command line and the files leave open."""
    from headway.model import config as configuration
    from headway.simulation import api, scenario, what_if

    applied, shared, live = None, False, {}
    if given["history"]:
        connection = output.connection()
        applied = configuration.parse(connection.ask("config")["text"])
        shared = connection.ask("status")["shared"]
    unsized = any(written and not scenario.sized_nodes(written) for *_, written in choices)
    if not (given["cpus"] or given["processors"]) and (applied or unsized):
        live = _live_nodes()
    if live:
        output.tell(f"Simulating the running cluster's {counted(len(live), 'node')}.")
    scenarios = []
    for policy, path, written in choices:
        label = path if path and path != given["config"] else api.label(policy, path)
        config = scenario.configured(written or applied, policy)
        made = scenario.Scenario(
            "current" if applied and not (policy or path) else label,
            configuration.in_force(config, shared) if applied else config,
            _nodes(given, written or applied, live, trace),
        )
        for each in given["add_nodes"]:
            made = what_if.with_nodes(made, each)
        if given["remove_nodes"]:
            made = what_if.without_nodes(made, given["remove_nodes"])
        scenarios.append(made)
    return scenarios


def _nodes(given: Given, config: "Config | None", live: "Nodes", trace: "Trace | None") -> "Nodes":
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
    if given["history"] or not nodes:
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


def _replay(trace: "Trace", scenario: "Scenario", estimates: bool) -> "Replay":
    """With a progress bar on a terminal."""
    from headway.simulation import driver

    if not sys.stderr.isatty():
        return driver.replay(trace, scenario, estimates=estimates)
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(escape(printable(scenario.label)), total=len(trace.jobs))
        return driver.replay(
            trace, scenario, progress=lambda n: bar.update(task, completed=n), estimates=estimates
        )


def _print(replays: "list[Replay]", trace: "Trace", given: Given) -> None:
    from headway.simulation import what_if
    from headway.simulation.results import ESTIMATES, HEADLINES

    columns = [each.summary for each in replays]
    if given["history"]:
        columns = [each.summary | what_if.comparison(each) for each in replays]
    if given["as_json"]:
        output.print_json(columns if given["compare"] else columns[0])
        return
    actual: list[dict[str, Any]] = (
        [{"policy": "actual", **what_if.actual(trace.jobs)}] if given["history"] else []
    )
    rows: list[tuple[str, ...]] = [
        (title, *(spell(each[key]) if key in each else "" for each in actual + columns))
        for key, title, spell in HEADLINES + (ESTIMATES if given["estimates"] else ())
    ]
    output.print_table(("", *(each["policy"] for each in actual + columns)), rows)
    for field in ("queue", "user") if given["history"] else ():
        _print_waits(field, columns, trace)


def _print_waits(field: str, summaries: list[dict[str, Any]], trace: "Trace") -> None:
    """For each queue or user, what really happened beside each replay."""
    from headway.model.units import format_duration
    from headway.simulation import what_if

    def waits(found: dict[str, float] | None) -> str:
        keys = "mean_wait", "max_wait"
        return " / ".join(format_duration(found[key]) for key in keys) if found else "none ran"

    groups: dict[str, list[TraceJob]] = {}
    for job in trace.jobs:
        groups.setdefault(getattr(job, field), []).append(job)
    rows = [
        (
            name,
            f"{len(jobs):,}",
            waits(what_if.actual(jobs)),
            *(waits(each[f"by_{field}"].get(name, {}).get("simulated")) for each in summaries),
        )
        for name, jobs in sorted(groups.items())
    ]
    print(f"\nMean and longest wait, by {field}:")
    output.print_table(("", "jobs", "actual", *(each["policy"] for each in summaries)), rows)


def _write(replays: "list[Replay]", remarks: list[str], given: Given) -> None:
    if given["csv"]:
        from headway.simulation.table import write_csv

        with open(given["csv"], "w", encoding="utf-8", errors="replace", newline="") as file:
            write_csv(replays[0], file)
    if given["report"]:
        from headway.simulation.report import page

        with open(given["report"], "w", encoding="utf-8", errors="replace") as file:
            file.write(page(replays, remarks))
