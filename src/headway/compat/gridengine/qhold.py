"""`qhold`."""

from headway.compat.gridengine import holding
from headway.compat.gridengine.command import complain, table

__all__ = ["TABLE", "complain", "main"]

TABLE = table("qhold", holding.USAGE, holding.OPTIONS)


def main(argv: list[str]) -> int:
    return holding.change(TABLE, argv, hold=True)
