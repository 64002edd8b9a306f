"""Sets of job ids as bits, and the stored set of each term."""

import zlib
from collections import OrderedDict, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Self

import sqlalchemy as sa

from headway.controller.index.fields import Term
from headway.controller.store.database import Database
from headway.controller.store.schema import index_bitmaps as table

BLOCK = 32768  # ids
_CACHED_BLOCKS = 16384  # which take up to 4K each
_AT_A_GO = 200

_OF_TERM = sa.select(table.c.block, table.c.bits).where(
    *(table.c[name] == sa.bindparam(name) for name in ("field", "position", "symbol"))
)
_IN_BLOCK = sa.select(table.c.position, table.c.symbol, table.c.bits).where(
    *(table.c[name] == sa.bindparam(name) for name in ("field", "block")),
    table.c.position.in_(sa.bindparam("positions")),
    table.c.symbol.in_(sa.bindparam("symbols")),
)


class Ids:
    """It never changes. Blocks without members are left out, so gaps between ids cost nothing."""

    __slots__ = ("blocks",)

    def __init__(self, blocks: Mapping[int, int] | None = None) -> None:
        self.blocks = {block: bits for block, bits in blocks.items() if bits} if blocks else {}

    @classmethod
    def of(cls, ids: Iterable[int]) -> Self:
        blocks: defaultdict[int, int] = defaultdict(int)
        for each in ids:
            blocks[each // BLOCK] |= 1 << each % BLOCK
        return cls(blocks)

    def __and__(self, other: "Ids") -> "Ids":
        both, theirs = Ids(), other.blocks.get
        both.blocks = {n: some for n, bits in self.blocks.items() if (some := bits & theirs(n, 0))}
        return both

    def __or__(self, other: "Ids") -> "Ids":
        ours = self.blocks
        return Ids({**ours, **{n: bits | ours.get(n, 0) for n, bits in other.blocks.items()}})

    def __xor__(self, other: "Ids") -> "Ids":
        ours = self.blocks
        return Ids({**ours, **{n: bits ^ ours.get(n, 0) for n, bits in other.blocks.items()}})

    def __bool__(self) -> bool:
        return bool(self.blocks)

    def __len__(self) -> int:
        return sum(map(int.bit_count, self.blocks.values()))

    def between(self, low: int, high: int) -> "Ids":
        """With both ends."""

        def kept(first: int, bits: int) -> int:
            if high - first < BLOCK:
                bits &= (1 << max(0, high - first + 1)) - 1
            skipped = min(BLOCK, max(0, low - first))
            return bits >> skipped << skipped if skipped else bits

        return Ids({n: kept(n * BLOCK, bits) for n, bits in self.blocks.items()})

    def members(self, skipped: int = 0, falling: bool = False) -> Iterator[int]:
        for block, bits in sorted(self.blocks.items(), reverse=falling):
            if skipped >= (count := bits.bit_count()):
                skipped -= count
                continue
            digits = f"{bits:0{BLOCK}b}" if falling else f"{bits:b}"[::-1]
            place = len(digits) - len(digits.split("1", skipped)[-1]) - 1
            while (place := digits.find("1", place + 1)) >= 0:
                yield block * BLOCK + (BLOCK - 1 - place if falling else place)
            skipped = 0


def _packed(bits: int) -> bytes:
    return zlib.compress(bits.to_bytes((bits.bit_length() + 7) // 8, "little"), 1, -12)


def _unpacked(data: bytes) -> int:
    return int.from_bytes(zlib.decompress(data, -12), "little")


class Bitmaps:
    """The jobs that have each term. Those that were asked for lately stay in memory."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._cache: OrderedDict[Term, Ids] = OrderedDict()
        self._cached_blocks = 0
        self._symbols: dict[str, defaultdict[int, set[str]]] = {}

    def symbols(self, field: str) -> Mapping[int, set[str]]:
        """By position, those that any job has had there."""
        if field not in self._symbols:
            found = defaultdict(set)
            query = sa.select(table.c.position, table.c.symbol).filter_by(field=field).distinct()
            for position, symbol in self._database.rows(query):
                found[position].add(symbol)
            self._symbols[field] = found
        return self._symbols[field]

    def __getitem__(self, term: Term) -> Ids:
        field, position, symbol = term
        if symbol not in self.symbols(field).get(position, ()):
            return Ids()
        if (ids := self._cache.get(term)) is not None:
            self._cache.move_to_end(term)
            return ids
        rows = self._database.rows(_OF_TERM, field=field, position=position, symbol=symbol)
        self._remember(term, ids := Ids({block: _unpacked(data) for block, data in rows}))
        return ids

    def _remember(self, term: Term, ids: Ids) -> None:
        self._cached_blocks += len(ids.blocks) - len(self._cache.pop(term, Ids()).blocks)
        self._cache[term] = ids
        while self._cached_blocks > _CACHED_BLOCKS:
            self._cached_blocks -= len(self._cache.popitem(last=False)[1].blocks)

    def toggle(self, changes: Mapping[Term, Ids]) -> None:
        """In a transaction. If that fails, this object must not be used again."""
        by_row: defaultdict[tuple[str, int], dict[tuple[int, str], int]] = defaultdict(dict)
        for term, ids in changes.items():
            field, position, symbol = term
            for block, bits in ids.blocks.items():
                by_row[field, block][position, symbol] = bits
            if field in self._symbols:
                self._symbols[field][position].add(symbol)
            if ids and term in self._cache:
                self._remember(term, self._cache[term] ^ ids)
        rows, emptied = [], []
        for (field, block), fresh in by_row.items():
            positions, symbols = (list(set(each)) for each in zip(*fresh, strict=True))
            where = {"field": field, "block": block}
            for start in range(0, len(symbols), _AT_A_GO):
                some = {"positions": positions, "symbols": symbols[start : start + _AT_A_GO]}
                for position, symbol, data in self._database.rows(_IN_BLOCK, **where, **some):
                    if (position, symbol) in fresh:
                        fresh[position, symbol] ^= _unpacked(data)
            for (position, symbol), bits in fresh.items():
                if bits:
                    rows.append((field, position, symbol, block, _packed(bits)))
                else:
                    emptied.append(where | {"position": position, "symbol": symbol})
        self._database.upsert(table, rows)
        self._database.delete(table, emptied)
