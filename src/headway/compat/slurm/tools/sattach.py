"""sattach: join the streams of a running step."""

from __future__ import annotations

from headway.client.attach.attachment import raw_terminal
from headway.client.attach.onlooker import Running
from headway.client.attach.streams import Printer
from headway.compat.entry import connect
from headway.compat.options import Table, honoured
from headway.compat.slurm import command, values
from headway.compat.slurm.command import NO_SUCH_JOB, Failure
from headway.compat.slurm.listings import jobs
from headway.model.errors import Refused

TYPE_CHECKING = False
if TYPE_CHECKING:
    from headway.protocol.typed.views import StepView

TABLE = Table(
    "sattach",
    "[options] <jobid.stepid>",
    [
        honoured("--input-filter", "RANK", "Type only to that task."),
        honoured("--output-filter", "RANK", "Show only that task's output."),
        honoured("--error-filter", "RANK", "Show only that task's errors."),
        honoured("-l --label", "", "Begin each line with its task's rank."),
        honoured("--layout", "", "Print which tasks run where, and return."),
        honoured("--pty", "", "Join the terminal of task 0, key by key."),
        honoured("-Q --quiet", "", "Print errors only."),
        command.verbose_option(),
        *command.common_options("-h -u --usage --help"),
    ],
)
complain = command.with_exit_codes(command.complainer("sattach"))


def main(argv: list[str]) -> int:
    given = command.parse(TABLE, argv)
    command.tell_options(TABLE, given)
    owner, _, number = "".join(given.operands[:1]).partition(".")
    if len(given.operands) != 1 or not (jobs.is_reference(owner) and values.is_number(number)):
        raise Failure("Usage: sattach [options] <jobid.stepid>", bare=True)
    only = {
        stream: values.count(given[key], f"--{key}", 0)
        for stream, key in enumerate(("input-filter", "output-filter", "error-filter"))
        if key in given
    }
    connection = connect("sattach")
    try:
        running = Running(connection, connection.ask("show", job=owner, raw=True), int(number) + 1)
    except Refused:
        raise Failure(f"Could not get job step info: {NO_SUCH_JOB}") from None
    assert running.step
    if "layout" in given:
        _print_layout(running.step)
        return 0
    printer, codes = Printer(running.view["procs"], "label" in given, lambda: None), [0]
    printer.by_line &= "pty" not in given
    printer.route = lambda rank, stream: stream if only.get(stream, rank) == rank else None

    def on_exit(rank: int, code: int) -> None:
        codes.append(128 - code if code < 0 else code)
        if code:
            how = f"killed by signal {-code}" if code < 0 else f"exited with exit code {code}"
            command.say(f"sattach: error: task {rank} {how}")

    printer.on_exit = on_exit
    with raw_terminal(0 if "pty" in given else None):
        running.watch(printer, 0, only.get(0))
    return max(codes)


def _print_layout(step: StepView) -> None:
    nodes = step["nodes"]
    print(f"Job step layout:\n\t{step['procs']} tasks, {len(nodes)} nodes ({jobs.fold(nodes)})\n")
    for place, (node, ranks) in enumerate(zip(nodes, step["ranks_by_node"], strict=False)):
        print(f"\tNode {place} ({node}), {len(ranks)} task(s): {' '.join(map(str, ranks))} ")
