"""`qhold`."""

from headway.compat.gridengine.command import complain, table
from headway.compat.gridengine.requests import holding

__all__ = ["TABLE", "complain", "main"]

TABLE = table("qhold", holding.USAGE, holding.OPTIONS)


def main(argv: list[str]) -> int:
    return holding.change(TABLE, argv, hold=True)
