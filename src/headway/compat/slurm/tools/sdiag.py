"""sdiag: the controller's counts, and how long its scheduling passes take."""

from __future__ import annotations

import time

from headway.compat.entry import connect
from headway.compat.options import Table, honoured, refused
from headway.compat.slurm import command

TABLE = Table(
    "sdiag",
    "[OPTIONS]",
    [
        honoured("-a --all", "", "Print the figures, as is usual."),
        *command.common_options("-h --usage --help"),
        refused("-r --reset", "", "They count from the controller's start."),
        refused(
            "-i -t -T --sort-by-id --sort-by-time2 --sort-by-time", "", "Requests are not listed."
        ),
        refused("--yaml --json", "[PARSER]", "The dashboard serves metrics."),
    ],
)
complain = command.complainer("sdiag")


def main(argv: list[str]) -> None:
    command.parse(TABLE, argv)
    summary = connect("sdiag").ask("summary")
    counts, passes = summary["jobs"], summary["histograms"]["pass"]
    failed = sum(counts[each] for each in ("failed", "timeout", "out_of_memory", "node_failed"))
    cycles, rule = sum(passes["counts"]), "*" * 55
    lines = [
        rule,
        f"sdiag output at {time.ctime(summary['now'])} ({summary['now']:.0f})",
        f"Data since      {time.ctime(summary['since'])} ({summary['since']:.0f})",
        rule,
        f"Jobs started:   {sum(summary['histograms']['wait']['counts'])}",
        f"Jobs completed: {counts['completed']}",
        f"Jobs canceled:  {counts['cancelled']}",
        f"Jobs failed:    {failed}",
        "",
        f"Jobs pending:   {counts['pending']}",
        f"Jobs running:   {counts['running']}",
        "",
        "Main schedule statistics (microseconds):",
        f"\tTotal cycles: {cycles}",
        f"\tMean cycle:   {1e6 * passes['sum'] / (cycles or 1):.0f}",
    ]
    print("\n".join(lines))
