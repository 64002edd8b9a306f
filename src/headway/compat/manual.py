"""Option tables as Markdown.

`python -m headway.compat.manual PAGE...` rewrites the tables in pages of the docs. A table stands
between the lines `<!-- options: COMMAND -->` and `<!-- end -->`, and is its module's `TABLE`.
"""

import re
import sys
from importlib import import_module
from pathlib import Path

from headway.compat.launchers import commands
from headway.compat.options import HEADINGS, Table


def markdown(table: Table) -> str:
    """Options that have their status and their note in common share a row."""
    rows: dict[tuple[str, str], list[str]] = {}
    for status in HEADINGS:
        for option in table.options:
            if option.status == status:
                rows.setdefault((status, option.note), []).append(f"`{table.spelling(option)}`")
    lines = ["| Option | Status | Meaning |", "|---|---|---|"]
    for (status, note), spellings in rows.items():
        cells = ("; ".join(spellings), status, note)
        lines.append("| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |")
    return "\n".join(lines) + "\n"


def refreshed(page: str) -> str:
    def section(found: re.Match[str]) -> str:
        return found[1] + markdown(import_module(commands()[found[2]]).TABLE) + found[3]

    return re.sub(r"(?s)(<!-- options: (\w+) -->\n).*?(<!-- end -->)", section, page)


if __name__ == "__main__":
    for path in map(Path, sys.argv[1:]):
        path.write_text(refreshed(path.read_text(encoding="utf-8")), encoding="utf-8")
