"""Keep users' text from acting on the terminal that shows it."""


def printable(text: str) -> str:
    """`text` on one line, with control characters spelt out as escapes."""
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def counted(count: float, noun: str) -> str:
    """`1 node`, `2 nodes`."""
    number = f"{count:,}" if isinstance(count, int) else f"{count:g}"
    return f"{number} {noun}" if count == 1 else f"{number} {noun}s"
