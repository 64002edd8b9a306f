"""`doctor`."""

import sys

import click

from headway.cli import output
from headway.model.text import printable
from headway.protocol.home import Home


@click.command()
@output.json_option
def doctor(as_json: bool) -> None:
    """Check this machine, and say how to mend what is wrong.

    It changes nothing. The exit code is 1 if it finds something that keeps jobs from running.
    """
    from headway.daemons.checkup import Checkup

    findings = dict(Checkup(Home()).findings())
    if as_json:
        output.print_json_list({"check": name, **each._asdict()} for name, each in findings.items())
    else:
        for name, each in findings.items():
            print(f"{each.status:8} {name:11} {printable(each.found)}")
            if each.advice:
                print(f"{'':20} {printable(each.advice)}")
    sys.exit(any(each.status == "problem" for each in findings.values()))
