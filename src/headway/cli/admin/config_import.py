"""`config import`."""

import codecs
import os
import sys
from typing import TYPE_CHECKING

import click

from headway.daemons.configuration import toml_text
from headway.model import limits
from headway.model.errors import Invalid
from headway.model.text import printable

if TYPE_CHECKING:
    from headway.compat.conversion import Conversion, Remark


@click.command("import")
@click.argument("file", type=click.Path())
def import_command(file: str) -> None:
    """Print a slurm.conf or YARN's fair-scheduler.xml as a headway.toml.

    Each setting that could not be carried over is listed on standard error. Nothing changes until
    you save the result and apply it.
    """
    with open(file, "rb") as source:
        data = source.read(limits.CONFIG_BYTES + 1)
    try:
        text, conversion = convert(data, file)
    except Invalid as error:
        raise Invalid(f"{file}: {error.message}", error.hint, error.code) from None
    sys.stdout.buffer.write(text.encode())
    sys.stdout.flush()
    _report("Not carried over", conversion.dropped)
    _report("Carried over, but note", conversion.notes)


def convert(data: bytes, path: str) -> "tuple[str, Conversion]":
    """The text of a headway.toml that has been found sound, and what it was made from."""
    from headway.compat.slurm.conf import converter
    from headway.compat.yarn import allocations
    from headway.model.config import parse
    from headway.scheduling.scheduler import check

    if len(data) > limits.CONFIG_BYTES:
        raise Invalid("The file is larger than the limit of 4M.", code="bad-config")
    if path.endswith(".xml") or data.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"<"):
        conversion = allocations.convert(data)
    else:
        conversion = converter.convert(data, os.path.dirname(path))
    text = toml_text(conversion.tables)
    for line in text.split("\n"):
        if not line.isprintable() or "\ufffd" in line:
            message = f"{line[:80]!r} has a control character, or one that is not UTF-8."
            raise Invalid(message, code="bad-config")
    check(parse(text))
    return text, conversion


def _report(heading: str, remarks: "list[Remark]") -> None:
    """Settings of which the same is to be said are listed together."""
    grouped: dict[str, dict[str, dict[str, None]]] = {}
    for place, setting, text in remarks:
        grouped.setdefault(text, {}).setdefault(setting, {})[place] = None
    if grouped:
        print(f"\n{heading}:", file=sys.stderr)
    for text, settings in grouped.items():
        print(f"  {printable(text)}", file=sys.stderr)
        for setting, places in settings.items():
            print(printable(f"    {setting} ({', '.join(places)})"), file=sys.stderr)
