"""`ps`."""

import click

from headway.cli import output
from headway.client.attach import onlooker
from headway.model.units import format_duration, format_size


@click.command()
@click.argument("job", metavar="ID")
@output.json_option
def ps(job: str, as_json: bool) -> None:
    """List the processes of a running job, with what each has used."""
    found = onlooker.processes(output.connection(), job)
    if as_json:
        output.print_json_list(found)
        return
    heads = ("NODE", "STEP", "RANK", "PID", "CPU", "MEMORY", "READ", "WRITTEN", "NAME")
    rows = (
        (
            *(each["node"], each["step"], each["rank"], each["pid"]),
            format_duration(each["cpu_seconds"]),
            *map(format_size, (each["memory"], each["read_bytes"], each["written_bytes"])),
            each["name"],
        )
        for each in found
    )
    output.print_table(heads, rows, "It has no processes at the moment.")
