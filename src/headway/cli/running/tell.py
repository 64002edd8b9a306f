"""`tell`."""

import click

from headway.cli import output


@click.command()
@click.argument("job", metavar="ID")
@click.argument("words", nargs=-1, required=True, metavar="TEXT...")
def tell(job: str, words: tuple[str, ...]) -> None:
    """Add a line to the error stream of a running job."""
    output.connection().ask("tell", job=job, text=" ".join(words))
