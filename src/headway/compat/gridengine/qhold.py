"""`qhold`."""

from headway.compat.gridengine.command import GridEngineTable, complain
from headway.compat.gridengine.requests import holding

__all__ = ["TABLE", "complain", "main"]

TABLE = GridEngineTable("qhold", holding.USAGE, holding.OPTIONS)


def main(argv: list[str]) -> int:
    return holding.change(TABLE, argv, hold=True)
