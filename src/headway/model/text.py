"""Users' text: keep it from acting on a terminal, and carry those bytes that are not UTF-8.

Python gives such a byte as a lone surrogate, which JSON and databases refuse. So between the
client and the node it is one of the last 128 characters of Unicode's private use area.
"""

_CARRIED = {0xDC80 + place: 0x10FF80 + place for place in range(128)}
_RESTORED = {carrier: surrogate for surrogate, carrier in _CARRIED.items()}


def carried(text: str) -> str:
    return text if text.isascii() else text.translate(_CARRIED)


def restored(text: str) -> str:
    """For a call to the system, which then gets the bytes that the user gave."""
    return text if text.isascii() else text.translate(_RESTORED)


def folded(text: str) -> str:
    """As a search compares it: in one letter case, and with one spelling of each accent."""
    if text.isascii():
        return text.lower()
    from unicodedata import normalize

    return normalize("NFKC", normalize("NFKC", text).casefold())


def printable(text: str) -> str:
    """`text` on one line, with control characters spelt out as escapes."""
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else _escape(letter) for letter in restored(text))


def _escape(letter: str) -> str:
    return f"\\x{ord(letter) & 0xFF:x}" if ord(letter) in _CARRIED else repr(letter)[1:-1]


def counted(count: float, noun: str) -> str:
    """`1 node`, `2 nodes`."""
    number = f"{count:,}" if isinstance(count, int) else f"{count:g}"
    return f"{number} {noun}" if count == 1 else f"{number} {noun}s"
